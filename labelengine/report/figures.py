"""The parts of the page that have images: gallery, crops, duplicates and captions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from PIL import Image

from labelengine.core.drop_reasons import CONFLICTING_COPY
from labelengine.core.records import Instance, Sample
from labelengine.corpus.index import Shard
from labelengine.corpus.rows import Row
from labelengine.corpus.shards import read_shard
from labelengine.report import sampling
from labelengine.report.drops import ORIGINAL_ROLES, DuplicateGroup
from labelengine.report.statistics import Statistics
from labelengine.report.thumbnails import (
    RenderedRow,
    RenderRequest,
    Thumbnail,
    encode_thumbnail,
    render_thumbnails,
)
from labelengine.storage import Location

# Both take a parent id, and return None if the source is unavailable.
type SourceImageLoader = Callable[[str], Image.Image | None]
type SampleLoader = Callable[[str], Sample | None]

_DUPLICATE_SIZE = 480


class Figure(NamedTuple):
    fields: dict[str, Any]
    thumbnails: list[Thumbnail | None]


def build_row_figures(
    corpus: Location, statistics: Statistics, shards: list[Shard], caption_shards: list[Shard]
) -> dict[str, list[Figure]]:
    gallery = sampling.select_gallery_rows(statistics)
    crops = sampling.select_crop_boxes(statistics, gallery)
    captions = [statistics.row_count + row for row in sampling.select_caption_rows(caption_shards)]
    requests = {row: RenderRequest(True, []) for row in gallery + captions}
    for row, index in crops:
        requests.setdefault(row, RenderRequest(False, [])).crops.append(index)
    indices = sorted(requests)
    rows = _read_rows(corpus, shards + caption_shards, indices)
    results = render_thumbnails(rows, [requests[index] for index in indices])
    rendered = dict(zip(indices, results, strict=True))
    return {
        "gallery": [_build_row_figure(rendered[row]) for row in gallery],
        "crops": [_build_crop_figure(rendered[row], index) for row, index in crops],
        "captions": [_build_caption_figure(rendered[row]) for row in captions],
    }


def build_duplicate_figure(
    group: DuplicateGroup, load_image: SourceImageLoader, load_sample: SampleLoader
) -> Figure:
    """The original with its first and last duplicate; of video frames, the last differs most."""
    figure = Figure({"source": group.source, "reason": group.reason, "images": []}, [])
    figure.fields.update(role=ORIGINAL_ROLES[group.reason], count=len(group.dropped_ids))
    dropped_ids = dict.fromkeys([group.dropped_ids[0], group.dropped_ids[-1]])
    for image_id in [group.original_id, *dropped_ids]:
        image, sample = load_image(image_id), load_sample(image_id)
        size = (sample.width, sample.height) if sample else image.size if image else (1, 1)
        boxes = sample.objects if sample and group.reason == CONFLICTING_COPY else []
        scale = min(_DUPLICATE_SIZE, max(image.size)) / max(size) if image else 1
        figure.fields["images"].append(
            {"id": image_id, "size": size, "scale": scale, "boxes": _round_boxes(boxes)}
        )
        jpeg = image and encode_thumbnail(image, _DUPLICATE_SIZE)
        figure.thumbnails.append(Thumbnail(jpeg, (0, 0, *size)) if jpeg else None)
    return figure


def fit_figures(sections: dict[str, list[Figure]], max_bytes: int) -> dict[str, Any]:
    """The figures that fit in `max_bytes` of JSON. The section that has used the fewest bytes
    adds the next figure. The overviews behind crops are added last."""
    output: dict[str, list[dict[str, Any]]] = {name: [] for name in sections}
    jpegs: dict[bytes, int] = {}
    used_bytes = dict.fromkeys(sections, 0)

    def add_thumbnails(name: str, thumbnails: list[Thumbnail | None], cost: int) -> list[Any]:
        new_jpegs = {item.jpeg for item in thumbnails if item} - jpegs.keys()
        cost += sum(len(jpeg) * 4 // 3 for jpeg in new_jpegs) + 80 * len(thumbnails)
        if sum(used_bytes.values()) + cost > max_bytes:
            return []
        used_bytes[name] += cost
        return [
            item and {"jpeg": jpegs.setdefault(item.jpeg, len(jpegs)), "window": item.window}
            for item in thumbnails
        ]

    queues = {name: figures[::-1] for name, figures in sections.items()}
    overviews = []
    while names := [name for name, queue in queues.items() if queue]:
        name = min(names, key=used_bytes.__getitem__)
        fields, thumbnails = queues[name].pop()
        optional_count = len(thumbnails) - 1 if name == "crops" else 0
        cost = len(encode_script_json(fields))
        if references := add_thumbnails(name, thumbnails[optional_count:], cost):
            output[name].append(fields | {"thumbnails": references})
            overviews.append((references, thumbnails[:optional_count]))
    for references, thumbnails in overviews:
        references[:0] = add_thumbnails("crops", thumbnails, 0)
    return {**output, "jpegs": list(jpegs)}


def encode_script_json(value: object) -> bytes:
    """JSON that cannot close the script element around it. Bytes become base64."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def split_caption(row: Row) -> list[tuple[str, list[int]]]:
    """The caption as spans with their object ids. JavaScript would count UTF-16 units."""
    text, position = row.caption or "", 0
    spans: list[tuple[str, list[int]]] = []
    for phrase in sorted(row.phrases, key=lambda phrase: phrase.start):
        start = max(position, phrase.start)
        spans += (text[position:start], []), (text[start : phrase.end], phrase.objects)
        position = max(start, phrase.end)
    return [*spans, (text[position:], [])]


def _read_rows(corpus: Location, shards: Sequence[Shard], indices: list[int]) -> Iterator[Row]:
    starts = itertools.accumulate((shard.rows for shard in shards), initial=0)
    for shard, start in zip(shards, starts, strict=False):
        if positions := [index - start for index in indices if 0 <= index - start < shard.rows]:
            yield from read_shard(corpus, shard, positions)


def _build_row_figure(rendered: RenderedRow, objects: list[Instance] | None = None) -> Figure:
    row = rendered.row
    fields = {
        "id": row.image_id,
        "parent": row.parent_id,
        "source": row.source,
        "split": row.split,
        "size": (row.width, row.height),
        "scale": round(rendered.scale, 2),
        "boxes": _round_boxes(objects or row.objects),
        "completeFor": [] if objects else row.complete_for,
    }
    return Figure(fields, [rendered.image])


def _build_crop_figure(rendered: RenderedRow, index: int) -> Figure:
    figure = _build_row_figure(rendered, [rendered.row.objects[index]])
    if index in rendered.crops:
        figure.thumbnails.append(rendered.crops[index])
    return figure


def _build_caption_figure(rendered: RenderedRow) -> Figure:
    figure = _build_row_figure(rendered)
    figure.fields.update(spans=split_caption(rendered.row), captionBy=rendered.row.caption_by)
    return figure


def _round_boxes(objects: list[Instance]) -> list[Instance]:
    """Shortens the JSON that `parseBox` in boxes.js reads."""
    return [
        replace(
            item,
            bbox=tuple(round(value, 1) for value in item.bbox),
            polygon=None,
            visible=1,
            box_score=None,
            label_score=item.label_score and round(item.label_score, 3),
        )
        for item in objects
    ]
