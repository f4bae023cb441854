"""YOLO: images/<split>/, labels/<split>/ and data.yaml."""

from pathlib import Path

import yaml

from labelengine.core.records import Box
from labelengine.corpus.reader import Corpus
from labelengine.corpus.rows import Row
from labelengine.export.images import ImageWriter

_MAX_CLASS_ID = 9_999  # a larger id is a database key, not a model's output index


def apply_source_ids(labels: list[str], corpus: Corpus) -> list[str]:
    """The class names by id. The sources' ids are kept if they all have the same ones."""
    sources = corpus.sources
    first, *others = (entry.class_ids for entry in corpus.index.sources if entry.name in sources)
    class_ids = {class_id: name for class_id, name in first.items() if class_id >= 0}
    if not class_ids or max(class_ids) > _MAX_CLASS_ID or any(ids != first for ids in others):
        return labels
    names = [class_ids.get(index, f"unused {index}") for index in range(max(class_ids) + 1)]
    return names + sorted(set(labels) - set(names))


def write_yolo(corpus: Corpus, images: ImageWriter, classes: list[str], directory: Path) -> None:
    class_ids = {name: index for index, name in reversed(list(enumerate(classes)))}  # first wins
    for split in corpus.splits:
        label_directory = directory / "labels" / split
        label_directory.mkdir(parents=True)
        for row, file_name, _ in images.write(corpus, split):
            lines = [
                f"{class_ids[item.label]} {_format_box(item.bbox, row)}\n"
                for item in row.objects
                if item.label and not item.ignore
            ]
            (label_directory / file_name).with_suffix(".txt").write_text("".join(lines))
    config: dict[str, object] = {split: f"images/{split}" for split in corpus.splits}
    text = yaml.safe_dump({**config, "nc": len(classes), "names": classes}, sort_keys=False)
    (directory / "data.yaml").write_text(text)


def _format_box(box: Box, row: Row) -> str:
    """Eight decimals keep a thousandth of a pixel in the largest image."""
    x0, y0, x1, y1 = box
    x, width = (x0 + x1) / 2 / row.width, (x1 - x0) / row.width
    y, height = (y0 + y1) / 2 / row.height, (y1 - y0) / row.height
    return f"{x:.8f} {y:.8f} {width:.8f} {height:.8f}"
