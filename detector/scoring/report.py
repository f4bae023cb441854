"""Writes `eval --out`: a self-contained HTML page, and its data as JSON."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
import msgspec
from PIL import Image, ImageDraw

from detector.scoring.analysis import ErrorAnalysis, ErrorExample
from detector.scoring.protocols import Scores
from labelengine.errors import LabelEngineError
from labelengine.storage import write_atomically

HTML_FILE, JSON_FILE = "evaluation.html", "evaluation.json"
_CROP_SIZE, _CROP_CONTEXT, _MIN_CROP_PIXELS = 192, 2.5, 64
_MAX_MATRIX_CLASSES = 30


def validate_report_directory(directory: Path) -> None:
    """Fails before the evaluation, not after it."""
    if any(path.is_file() for path in (directory, *directory.parents)):
        raise LabelEngineError(f"--out {directory} is a file, or is inside one. Pass a directory.")


def write_report(
    directory: Path,
    report: Scores,
    analysis: ErrorAnalysis,
    load_image: Callable[[int], Image.Image],
) -> None:
    cells = {(cell.label, cell.predicted): cell.count for cell in analysis.confusion}
    totals = Counter[str]()
    for pair, count in cells.items():
        totals.update(dict.fromkeys(filter(None, pair), count))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(HTML_FILE).render(
        report=report,
        analysis=analysis,
        cells=cells,
        matrix_names=sorted(name for name, _ in totals.most_common(_MAX_MATRIX_CLASSES)),
        class_count=len(totals),
        false_positives=_render_crops(analysis.false_positives, load_image),
        misses=_render_crops(analysis.misses, load_image),
    )
    # A file name that is not valid UTF-8 has surrogates, which JSON cannot hold.
    for example in (*analysis.false_positives, *analysis.misses):
        example.image = example.image.encode(errors="replace").decode()
    content = msgspec.json.encode(msgspec.structs.asdict(report) | {"analysis": analysis})
    write_atomically(directory / JSON_FILE, msgspec.json.format(content) + b"\n")
    write_atomically(directory / HTML_FILE, page.encode(errors="replace"))


def _render_crops(
    examples: Sequence[ErrorExample], load_image: Callable[[int], Image.Image]
) -> list[tuple[ErrorExample, str]]:
    """Each example with a base64 JPEG of its box and the surroundings."""
    crops = []
    for example in examples:
        x0, y0, x1, y1 = example.bbox
        size = round(max(_MIN_CROP_PIXELS, _CROP_CONTEXT * max(x1 - x0, y1 - y0)))
        left, top = round((x0 + x1 - size) / 2), round((y0 + y1 - size) / 2)
        crop = load_image(example.image_index).crop((left, top, left + size, top + size))
        crop, scale = crop.resize((_CROP_SIZE, _CROP_SIZE)), _CROP_SIZE / size
        box = [scale * value for value in (x0 - left, y0 - top, x1 - left, y1 - top)]
        ImageDraw.Draw(crop).rectangle(box, outline="red" if example.predicted else "cyan", width=2)
        crop.save(buffer := io.BytesIO(), "JPEG", quality=85)
        crops.append((example, base64.b64encode(buffer.getvalue()).decode()))
    return crops
