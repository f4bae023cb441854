"""Filtered, sorted and paged lists of images, boxes, captions, dropped images and suspects."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow.compute as pc
from msgspec import Meta, Struct

from labelengine.core.boxes import compute_ious
from labelengine.corpus.shards import read_shard
from labelengine.corrections.reviews import ORIGIN
from labelengine.corrections.suspects import Suspect, load_suspects
from labelengine.report.drops import ORIGINAL_ROLES
from labelengine.report.figures import split_caption
from labelengine.webapp.catalog import FIRST_MODEL_CODE, Catalog, ShardIndex
from labelengine.webapp.images import get_window, stitch_rows
from labelengine.webapp.workspace import Workspace

_MAX_THUMBNAIL_BOXES = 300

type Page = tuple[int, list[dict[str, Any]]]  # the total count, and the requested items


class Query(Struct):
    view: Literal["images", "crops", "captions", "dropped", "suspects"] = "images"
    source: str = ""
    split: str = ""
    search: str = ""
    status: Literal["", "reviewed", "unreviewed", "edited"] = ""
    reason: str = ""
    # The next conditions must all hold for one box.
    label: str = ""
    origin: str = ""  # `human`, `model`, or a value of `box_by` or `label_by`
    ignored: Literal["", "yes", "no"] = ""
    min_score: float | None = None
    max_score: float | None = None
    min_size: float | None = None
    max_size: float | None = None
    sort: Literal["", "score", "size"] = ""
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, le=500)] = 60

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


def list_items(workspace: Workspace, query: Query) -> Page:
    workspace.snapshot.catalog.wait_for_images(1)
    list_view = {"captions": _list_captions, "dropped": _list_drops, "suspects": _list_suspects}
    return list_view.get(query.view, _list_images_or_crops)(workspace, query)


def _list_images_or_crops(workspace: Workspace, query: Query) -> Page:
    catalog, statuses = workspace.get_catalog(), workspace.get_statuses()
    indexes, matches, keys = [], [], []
    for index, is_image_match, is_box_match in _match_shards(catalog, statuses, query):
        images = index.boxes["image"]
        if query.view == "crops":
            mask = is_image_match[images] & (True if is_box_match is None else is_box_match)
            key = index.boxes[query.sort] if query.sort else None
        else:
            mask = _select_images(index, is_image_match, is_box_match)
            key = np.full(len(mask), np.nan, np.float32)
            if query.sort:
                boxes = slice(None) if is_box_match is None else is_box_match
                np.fmin.at(key, images[boxes], index.boxes[query.sort][boxes])
        indexes.append(index)
        matches.append(np.flatnonzero(mask))
        if query.sort and key is not None:
            keys.append(key[mask])
    starts = np.cumsum([0, *map(len, matches)])
    items = []
    for position in _sort_page(keys, int(starts[-1]), query.page):
        shard = int(starts.searchsorted(position, "right")) - 1
        index, match = indexes[shard], int(matches[shard][position - starts[shard]])
        image = int(index.boxes["image"][match]) if query.view == "crops" else match
        boxes = index.boxes[match : match + 1] if query.view == "crops" else index.get_boxes(image)
        items.append(
            {
                "id": index.image_ids[image],
                "size": index.sizes[image].tolist(),
                "status": statuses.get(index.image_ids[image]),
                "boxCount": len(boxes),
                "boxes": catalog.decode_boxes(boxes[:_MAX_THUMBNAIL_BOXES]),
            }
        )
    return int(starts[-1]), items


def _sort_page(keys: list[np.ndarray], total: int, page: slice) -> list[int]:
    """The positions on `page` after a stable sort by `keys`, of which only a prefix is sorted."""
    if not keys or page.start >= total:
        return list(range(total)[page])
    values = np.nan_to_num(np.concatenate(keys), nan=np.inf, copy=False)
    last = min(total, page.stop) - 1
    candidates = np.flatnonzero(values <= np.partition(values, last)[last])
    return list(candidates[np.argsort(values[candidates], kind="stable")][page].tolist())


def _match_shards(
    catalog: Catalog, statuses: dict[str, str], query: Query
) -> Iterator[tuple[ShardIndex, np.ndarray, np.ndarray | None]]:
    """Each shard with the masks of its matching images and boxes; None if any box matches."""
    search = query.search.strip().lower()
    flagged = {
        k for k, status in statuses.items() if query.status in ("edited", status, f"un{status}")
    }
    for index in list(catalog.shards):
        if query.source not in ("", index.shard.source) or query.split not in (
            "",
            index.shard.split,
        ):
            continue
        mask = np.ones(len(index.image_ids), bool)
        if search:
            mask &= [search in image_id.lower() for image_id in index.image_ids]
        if query.status:
            is_flagged = np.array([image_id in flagged for image_id in index.image_ids])
            mask &= is_flagged != (query.status == "unreviewed")
        yield index, mask, _match_boxes(catalog, index.boxes, query)


def _match_boxes(catalog: Catalog, boxes: np.ndarray, query: Query) -> np.ndarray | None:
    conditions = []
    if query.label:
        conditions.append(boxes["label"] == catalog.labels.get(query.label, -1))
    if query.origin in ("human", "model"):
        is_model = np.maximum(boxes["box_by"], boxes["label_by"]) >= FIRST_MODEL_CODE
        conditions.append(is_model == (query.origin == "model"))
    elif query.origin:
        code = catalog.origins.get(query.origin, -1)
        conditions.append((boxes["box_by"] == code) | (boxes["label_by"] == code))
    if query.ignored:
        conditions.append(boxes["ignore"] == (query.ignored == "yes"))
    for name in ("score", "size"):
        if (minimum := getattr(query, f"min_{name}")) is not None:
            conditions.append(boxes[name] >= minimum)
        if (maximum := getattr(query, f"max_{name}")) is not None:
            conditions.append(boxes[name] <= maximum)
    return np.logical_and.reduce(conditions) if conditions else None


def _select_images(
    index: ShardIndex, is_image_match: np.ndarray, is_box_match: np.ndarray | None
) -> np.ndarray:
    if is_box_match is None:
        return is_image_match
    has_match = np.zeros_like(is_image_match)
    has_match[index.boxes["image"][is_box_match]] = True
    return is_image_match & has_match


def _list_captions(workspace: Workspace, query: Query) -> Page:
    catalog = workspace.get_catalog()
    locations = [
        location
        for index, *masks in _match_shards(catalog, workspace.get_statuses(), query)
        for image in np.flatnonzero(_select_images(index, *masks)).tolist()
        for location in catalog.captions.get(index.image_ids[image], ())
    ]
    items = []
    for shard, position in locations[query.page]:
        [row] = read_shard(workspace.corpus, shard, [position], images=False)
        items.append(
            {
                "id": row.parent_id,
                "window": get_window(row),
                "boxes": stitch_rows([row]).objects,
                "spans": split_caption(row),
                "captionBy": row.caption_by,
            }
        )
    return len(locations), items


def _list_drops(workspace: Workspace, query: Query) -> Page:
    drops, statuses = workspace.snapshot.catalog.drops, workspace.get_statuses()
    for name in ("source", "reason"):
        if value := getattr(query, name):
            drops = drops.filter(pc.field(name) == value)
    if search := query.search.strip():
        drops = drops.filter(pc.match_substring(drops["image_id"], search, ignore_case=True))
    items = [
        {
            "id": drop["image_id"],
            "reason": drop["reason"],
            "detail": drop["detail"],
            "role": ORIGINAL_ROLES.get(drop["reason"]),
            "status": statuses.get(drop["image_id"]),
        }
        for drop in drops[query.page].to_pylist()
    ]
    return len(drops), items


def _list_suspects(workspace: Workspace, query: Query) -> Page:
    catalog, statuses = workspace.get_catalog(), workspace.get_statuses()
    items = []
    for suspect in load_suspects(workspace.corpus):
        index, image = catalog.images.get(suspect.parent_id, (None, 0))
        if (
            index
            and statuses.get(suspect.parent_id) != "reviewed"
            and query.source in ("", index.shard.source)
            and query.split in ("", index.shard.split)
            and query.reason in ("", suspect.kind)
            and query.label in ("", suspect.label, suspect.suggested_label)
            and query.search.strip().lower() in suspect.parent_id.lower()
            and (boxes := _find_unresolved(catalog, index.get_boxes(image), suspect)) is not None
        ):
            items.append((suspect, index.sizes[image].tolist(), boxes))
    return len(items), [
        {"id": s.parent_id, "size": size, "boxes": catalog.decode_boxes(boxes), "suspect": s}
        for s, size, boxes in items[query.page]
    ]


def _find_unresolved(catalog: Catalog, boxes: np.ndarray, suspect: Suspect) -> np.ndarray | None:
    """The suspected box, or no box for a missing one. None once the labels were changed there."""
    ious = compute_ious(suspect.parent_bbox, boxes["bbox"])[0]
    if suspect.kind == "missing":
        return None if (ious[boxes["box_by"] == catalog.origins[ORIGIN]] > 0.3).any() else boxes[:0]
    is_same = (
        (ious > 0.95) & (boxes["label"] == catalog.labels.get(suspect.label, -1)) & ~boxes["ignore"]
    )
    return boxes[is_same][:1] if is_same.any() else None
