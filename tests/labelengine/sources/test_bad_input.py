import io
import math
import os
import random
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.formats.files import MAX_IMAGE_FILE_BYTES, MAX_TABLE_BYTES
from labelengine.manifest import get_builtin_path, load_manifest
from labelengine.sources.masks import MAX_UNKNOWN_VALUES
from labelengine.sources.normalization import normalize_annotation
from tests.support.label_samples import CLASSES, SAMPLES
from tests.support.source_trees import (
    IMAGE,
    SIZE,
    is_table_format,
    make_coco,
    make_manifest,
    make_mask,
    make_voc,
    make_voc_object,
    parse_label_file,
    read_single_image,
    read_source,
    write_tree,
)

FUZZ_ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
TOKENS = [
    *("0", "-1", "1e999", "1e-320", "nan", "NaN", "-inf", "1e14", '"inf"', "²", "٣", "1_0", "1,5"),
    *("null", "true", '""', "[]", "{}", "\\ud800", "../", "</object>", *'",;:|#{}[]<>&*!?-'),
    *("!!int ", "!!float ", "!!binary ", "!!set ", "!!map ", "&a ", "*a", "<<: "),
    *("\n", "\t", " ", "\0", "\u2028", "9" * 400, "9" * 5000, ""),
]

# Reads each file with 512 MiB of free address space, and prints the error.
MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
from labelengine.errors import LabelEngineError
from labelengine.formats.registry import get_format
from labelengine.manifest import LabelSpec, load_manifest
from labelengine.imaging.decoding import load_image

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for file in map(Path, sys.argv[1:]):
    kind = file.suffix[1:]
    try:
        if kind in ("png", "yaml"):
            (load_image if kind == "png" else load_manifest)(file)
        else:
            get_format(kind).read(file, LabelSpec(format=kind, path="*"))
        print("read")
    except LabelEngineError as error:
        print(error)
"""


def make_png_with_header_size(size):
    content = encode_image(IMAGE, "PNG")
    header = b"IHDR" + struct.pack(">II", size, size) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def encode_image(image, kind):
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    entities = '<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]><annotation>&x;</annotation>'
    cases = {
        "large.yolo": (MAX_IMAGE_FILE_BYTES + 1, "larger than 32 MiB"),
        "large.voc": (MAX_IMAGE_FILE_BYTES + 1, "larger than 32 MiB"),
        "large.labelme": (2**29 + 1, "larger than 512 MiB"),
        "large.coco": (MAX_TABLE_BYTES + 1, "larger than 2,048 MiB"),
        "large.yaml": (10**7 + 1, "over 10,000,000 bytes"),
        "deep.voc": ("<a>" * 10**7, "nested over 64 levels"),
        "deep.cvat": ("<a>" * 10**7, "nested over 64 levels"),
        "deep.coco": ('{"info":' + "[" * 10**7, "nested too deeply"),
        "deep.labelme": ('{"flags": [NaN,' + "[" * 10**7, "nested too deeply"),
        "deep.yaml": ("name: " + "[" * 10**6, "nesting"),
        "nested.yaml": ("name: " + "[" * 32 + "]" * 32, "32 levels of nesting"),
        "aliases.yaml": ("a0: &a0 x\n" + aliases, "over 1,000,000 values"),
        "circle.yaml": ("a: &a [*a]", "over 1,000,000 values"),
        "entity.voc": (entities, "XML entities"),
        "entity.cvat": (entities.encode("utf-16"), "XML entities"),
        "defaults.voc": ('<!DOCTYPE a [<!ATTLIST a b CDATA "c">]><a/>', "entities or defaults"),
        "huge.png": (make_png_with_header_size(32_769), "over 1,073,741,824 pixels"),
    }
    for name, (content, _) in cases.items():
        if isinstance(content, int):
            with (tmp_path / name).open("wb") as file:
                file.truncate(content)  # takes no disk space
        else:
            write_tree(tmp_path, {name: content})
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *(tmp_path / name for name in cases)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for line, (name, (_, cause)) in zip(result.stdout.splitlines(), cases.items(), strict=True):
        assert name in line and cause in line


def test_a_photo_is_rejected_as_a_mask(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 4 * MAX_UNKNOWN_VALUES, SIZE[::-1], np.uint16)

    def cause(content):
        return read_single_image(tmp_path, "index-mask", content, classes=CLASSES).drops[0].detail

    assert "it is a JPEG" in cause(encode_image(IMAGE, "JPEG"))
    assert "1,024 values" in cause(noise)
    monkeypatch.setattr("labelengine.sources.masks.MAX_COMPONENTS", 10)
    assert "over 10 components" in cause(noise % 50)
    monkeypatch.setattr("labelengine.sources.masks.MAX_RUNS", 1000)
    assert "over 1,000 times" in cause(noise)


@pytest.mark.parametrize("name", ["../secret.jpg", "..\\secret.jpg", "{outside}/secret.jpg"])
def test_a_label_file_cannot_reach_outside_its_source(tmp_path, name):
    document = make_coco(name.format(outside=tmp_path), {})
    document["images"].append({"id": 1, "file_name": "a.jpg"})
    write_tree(tmp_path, {"secret.jpg": IMAGE, "set/a.jpg": IMAGE, "set/t.json": document})
    result = read_source(tmp_path / "set", labels={"format": "coco", "path": "t.json"})
    assert (list(result.samples), result.reasons) == (["a.jpg"], ["labels without image"])


@pytest.mark.parametrize("path", ["../{stem}.xml", "/{stem}.xml", "a\\..\\..\\{stem}", "C:/{stem}"])
def test_a_pattern_cannot_reach_outside_its_source(tmp_path, path):
    with pytest.raises(LabelEngineError, match="not a path inside `root`"):
        make_manifest(tmp_path, labels={"format": "voc", "path": path})


def test_a_harmless_doctype_is_read(tmp_path):
    content = '<!DOCTYPE annotation SYSTEM "absent.dtd">' + make_voc(make_voc_object("car"))
    assert len(read_single_image(tmp_path, "voc", content).sample.objects) == 1


def generate_mutations(text):
    """Replaces, repeats or deletes tokens, so that most results pass the syntax check."""
    rng, words = random.Random(text), re.findall(r"[\w.]+|\W", text)
    values = [index for index, word in enumerate(words) if word[0].isalnum()]
    for _ in range(FUZZ_ROUNDS):
        changed = list(words)
        for _ in range(rng.choice([1, 1, 2, 4])):
            start = rng.choice(values if rng.random() < 0.6 else range(len(words)))
            end = start + rng.choice([1, 1, 1, 3, 10, 40])
            other = rng.choice([TOKENS, TOKENS, words, ["".join(changed[start:end]) * 2, ""]])
            changed[start:end] = [rng.choice(other)]
        yield "".join(changed).encode()


@pytest.mark.parametrize("name", SAMPLES)
def test_fuzzed_label_files_give_valid_boxes_or_label_engine_error(tmp_path, name):
    manifest, file, refused = make_manifest(tmp_path, classes=CLASSES), tmp_path / "car", 0
    for content in generate_mutations(SAMPLES[name]):
        file.write_bytes(content)
        try:
            parsed = parse_label_file(name, file)
        except LabelEngineError as error:
            assert str(file) in str(error) and len(str(error)) < 1000, content
            refused += 1
            continue
        for annotation in [row.annotation for row in parsed] if is_table_format(name) else [parsed]:
            for item in normalize_annotation(manifest, annotation, "a", SIZE).objects:
                x0, y0, x1, y1 = item.bbox
                assert 0 <= x0 < x1 <= SIZE[0] and 0 <= y0 < y1 <= SIZE[1], content
                assert all(map(math.isfinite, item.polygon or ())), content
    assert 0 < refused < FUZZ_ROUNDS


@pytest.mark.parametrize("name", ["aeroscapes", "uavdt-mot"])
def test_fuzzed_manifests_raise_only_label_engine_error(tmp_path, name):
    text, refused = get_builtin_path(name).read_text(), 0
    for content in generate_mutations(f"name: {name}\n" + text[text.index("root:") :]):
        (tmp_path / "m.yaml").write_bytes(content)
        try:
            load_manifest(tmp_path / "m.yaml").get_read_cache_key()
        except LabelEngineError as error:
            assert "m.yaml" in str(error), content
            refused += 1
    assert 0 < refused < FUZZ_ROUNDS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "JPEG", "WEBP"])
def test_fuzzed_images_and_masks_are_read_or_dropped(tmp_path, kind):
    rng, clean = (
        random.Random(kind),
        encode_image(Image.fromarray(make_mask(1)[15:35, :40]), kind),
    )
    for _ in range(FUZZ_ROUNDS // 10):
        content = bytearray(clean[: rng.choice([None, None, rng.randrange(1, len(clean))])])
        for _ in range(rng.randrange(4)):
            content[rng.randrange(min(len(content), 200))] = rng.randrange(256)
        for files in ((bytes(content), clean), (clean, bytes(content))):
            result = read_single_image(tmp_path, "index-mask", *files, classes=CLASSES)
            assert len(result.samples) + sum(d.object_id is None for d in result.drops) == 1
