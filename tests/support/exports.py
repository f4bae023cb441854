"""One scene's labels as each tool exports them, and what a build reads from such a directory."""

import json

import av
import numpy as np
from PIL import Image

from labelengine.discovery import draft_manifest
from labelengine.manifest import load_manifest
from labelengine.recipes.targets import SourceSelection
from labelengine.settings import Settings
from labelengine.stages.read import read_source
from tests.support.builds import make_image

WIDTH, HEIGHT = 160, 120
BOXES = [("car", (16, 30, 64, 60)), ("person", (96, 72, 112, 108))]
YOLO = "0 0.25 0.375 0.3 0.25\n1 0.65 0.75 0.1 0.3\n"
DATA_YAML = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['car', 'person']\n"
UNIQUE_IMAGE = object()  # replaced by an image that is seeded with its path


def write_files(root, files):
    for name, content in files.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if content is UNIQUE_IMAGE:
            content = make_image(name, (WIDTH, HEIGHT))
        if isinstance(content, Image.Image):
            content.save(file)
        else:
            text = content if isinstance(content, bytes | str) else json.dumps(content)
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def expand_files(names, files):
    """Repeats `files` for each of `names`, which replaces `{}` in the paths."""
    return {path.replace("{}", str(n)): content for n in names for path, content in files.items()}


def make_voc(boxes=BOXES):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax>"
        f"<ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in boxes
    )
    return f"<annotation>{objects}</annotation>"


def make_coco(names, empty=()):
    """As Roboflow writes it, with a parent category that no box has."""
    images = [{"id": index, "file_name": name} for index, name in enumerate([*names, *empty])]
    rows = [
        {"image_id": index, "category_id": number, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for index in range(len(names))
        for number, (_, (x0, y0, x1, y1)) in enumerate(BOXES, 1)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(["traffic", "car", "person"])]
    return json.dumps({"images": images, "annotations": rows, "categories": categories})


def _make_cvat_boxes(attributes=""):
    return [
        f'<box label="{name}" {attributes} xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>'
        for name, (x0, y0, x1, y1) in BOXES
    ]


def make_cvat(names):
    boxes = "".join(_make_cvat_boxes())
    images = (f'<image name="{n}" width="{WIDTH}" height="{HEIGHT}">{boxes}</image>' for n in names)
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


def make_cvat_tracks(count):
    frames = [_make_cvat_boxes(f'frame="{frame}" outside="0"') for frame in range(count)]
    tracks = (
        f'<track label="{name}">{"".join(boxes[index] for boxes in frames)}</track>'
        for index, (name, _) in enumerate(BOXES)
    )
    return f"<annotations><version>1.1</version>{''.join(tracks)}</annotations>"


def make_labelme():
    shapes = [{"label": n, "points": [b[:2], b[2:]], "shape_type": "rectangle"} for n, b in BOXES]
    return json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT})


def make_csv(names):
    rows = (f"{n},160,120,{label},{','.join(map(str, b))}\n" for n in names for label, b in BOXES)
    return "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows)


def make_mot(count):
    return "".join(
        f"{frame},{number},{x0},{y0},{x1 - x0},{y1 - y0},1,{number},1.0\n"
        for frame in range(1, count + 1)
        for number, (_, (x0, y0, x1, y1)) in enumerate(BOXES, 1)
    )


def make_mask(values=(1, 2), background=0):
    pixels = np.full((HEIGHT, WIDTH, *np.shape(background)), background, np.uint8)
    for value, (_, (x0, y0, x1, y1)) in zip(values, BOXES, strict=False):
        pixels[y0:y1, x0:x1] = value
    return Image.fromarray(pixels)


def make_panning_frame(step, seed="pan"):
    """A frame of a slowly panning camera."""
    return make_image(seed, (2 * WIDTH, HEIGHT)).crop((step, 0, step + WIDTH, HEIGHT))


def write_video(file, frames):
    """At one frame per second."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=1, width=WIDTH, height=HEIGHT, bit_rate=10**6)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def write_manifest(root, **options):
    file = root.parent / "added.yaml"
    file.write_text(draft_manifest(root, **options).to_yaml(file.parent))
    return file


def read_samples(root, **options):
    """Reads through the written manifest. Returns the samples by path, with `#frame` for video."""
    selection = SourceSelection(load_manifest(write_manifest(root, **options)))
    samples = read_source(selection, Settings(), root.parent / "work")
    return {sample.id.partition("/")[2]: sample for sample in samples}


def get_boxes(sample):
    return sorted((item.label, tuple(round(v) for v in item.bbox)) for item in sample.objects)
