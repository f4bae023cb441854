"""Classifies image files as photos, masks or previews."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from labelengine.core.drop_reasons import IMAGE_TOO_LARGE
from labelengine.discovery.directory import (
    DirectoryListing,
    fold_case,
    get_parent,
    get_stem,
    sample_evenly,
    split_words,
)
from labelengine.discovery.image_index import ImageIndex
from labelengine.errors import BadFileError
from labelengine.imaging.decoding import open_image
from labelengine.imaging.suffixes import get_suffix
from labelengine.storage import Location

type GroupKey = tuple[str, str, str]  # directory, role word in the file name, and suffix
type Role = Literal["preview", "mask", "photo"]

MAX_DECODED_PIXELS = 2**28  # larger images are orthophotos, which take minutes to decode

_ROLE_WORDS: dict[Role, re.Pattern[str]] = {
    "preview": re.compile(
        r"viz|visuali[sz](ations?|ed)|overlays?|previews?|thumb(s|nails?)?|annotated|depth|fuse"
    ),
    "mask": re.compile(
        r"masks?|labels?|lab|lbl|gt|truth|groundtruth|seg|segs|segmentations?|anns?|annots?"
        r"|annotations?|segmaps?|targets?|semantic|ids"
    ),
    "photo": re.compile(r"images?|imgs?|jpegimages|photos?|frames?|originals?|org|src|raw|sat|rgb"),
}
_THUMBNAIL_DIRECTORY = re.compile(r"(^|/)misc/thm(/|$)", re.IGNORECASE)  # on DJI's memory cards
_MAX_VALUES = 256
_MAX_UNNAMED_VALUES = 40  # a thermal image of calm water has only a few more
_MAX_EDGE_FRACTION = 0.15  # of pixels that differ from their left neighbour


@dataclass
class ImageFileGroups:
    photos: list[str] = field(default_factory=list)
    masks: list[tuple[str, list[str]]] = field(default_factory=list)  # a format name, and files
    lossy_masks: list[str] = field(default_factory=list)  # JPEG, or interpolated in resizing
    previews: list[str] = field(default_factory=list)


def classify_image_files(listing: DirectoryListing) -> ImageFileGroups:
    groups: dict[GroupKey, list[str]] = defaultdict(list)
    for image in listing.images:
        groups[get_parent(image), _get_role_word(image), get_suffix(image)].append(image)
    result, mask_formats = ImageFileGroups(), _detect_mask_formats(listing.root, groups)
    by_rank = defaultdict(list)
    for key, files in groups.items():
        if _THUMBNAIL_DIRECTORY.search(key[0]):
            result.previews += files
        else:
            role, mask_format = _infer_role(key), mask_formats[key]
            by_rank[_rank_group(role, mask_format)].append((files, role, mask_format))
    # Unless it is named as masks, a group is photos if no likelier group has the same stems.
    for rank in sorted(by_rank):
        index = ImageIndex(result.photos)
        for files, role, mask_format in by_rank[rank]:
            is_paired = bool(rank) and len(index.match_files(files).images_by_file) * 2 > len(files)
            if mask_format and (role == "mask" or (is_paired and role != "preview")):
                result.masks.append((mask_format, files))
            elif is_paired and role == "preview":
                result.previews += files
            elif is_paired and _are_piecewise_constant(listing.root, files):
                result.lossy_masks += files
            else:
                result.photos += files
    result.photos.sort()
    return result


def _detect_mask_formats(
    root: Location, groups: dict[GroupKey, list[str]]
) -> dict[GroupKey, str | None]:
    """Directories whose names differ only in digits are sampled together: they may be thousands."""
    similar: dict[str, list[GroupKey]] = defaultdict(list)
    for key in groups:
        similar[re.sub(r"\d+", "0", "/".join(key))].append(key)
    formats: dict[GroupKey, str | None] = dict.fromkeys(groups)
    for keys in similar.values():
        if keys[0][2] not in (".jpg", ".jpeg", ".heic", ".heif"):
            files = [file for key in keys for file in groups[key]]
            mask_format = _detect_mask_format(root, files, _infer_role(keys[0]) == "mask")
            formats |= dict.fromkeys(keys, mask_format)
    return formats


def _rank_group(role: Role | None, mask_format: str | None) -> tuple[bool, ...]:
    """Empty for a group that can only be photos; otherwise lowest for the likeliest photos."""
    has_other_role = role in ("mask", "preview")
    if mask_format is None and not has_other_role:
        return ()
    return has_other_role, mask_format == "index-mask", role != "photo"


def _get_role_word(image: str) -> str:
    """The word that distinguishes `7_mask.png` from `7.png` in one directory."""
    words = re.split(r"[_. -]", fold_case(get_stem(image)))
    for word in (words[-1], words[0].rstrip("0123456789")):
        if _ROLE_WORDS["mask"].fullmatch(word) or _ROLE_WORDS["preview"].fullmatch(word):
            return word
    return ""


def _infer_role(key: GroupKey) -> Role | None:
    """From the innermost name with a role word: `label_images` holds masks."""
    for name in (key[1], *reversed(key[0].split("/"))):
        for role, pattern in _ROLE_WORDS.items():
            if any(map(pattern.fullmatch, split_words(name))):
                return role
    return None


def _detect_mask_format(root: Location, files: list[str], is_named_mask: bool) -> str | None:
    """Returns None unless the files have few values, in large uniform regions."""
    max_values = _MAX_VALUES if is_named_mask else _MAX_UNNAMED_VALUES
    mask_format, nonuniform_count = None, 0
    for file in sample_evenly(files, 24):
        try:
            pixels = _sample_pixel_rows(root / file)
        except BadFileError:
            continue
        values = pixels[..., 0] + (pixels[..., 1] << 8) + (pixels[..., 2] << 16)
        edge_fraction = (values[:, 1:] != values[:, :-1]).mean() if values.shape[1] > 1 else 0
        if edge_fraction > _MAX_EDGE_FRACTION or len(np.unique(values)) > max_values:
            return None
        is_grey = (pixels == pixels[..., :1]).all()
        mask_format = "index-mask" if is_grey and mask_format != "rgb-mask" else "rgb-mask"
        nonuniform_count += bool(edge_fraction)  # an empty colour mask is grey too
        if nonuniform_count == 3:
            break
    return mask_format if nonuniform_count or is_named_mask else None


def _are_piecewise_constant(root: Location, files: list[str]) -> bool:
    """Whether most pixels equal their neighbour, as in a mask that was compressed or resized."""
    for file in sample_evenly(files, 3):
        with suppress(BadFileError):
            edges = np.diff(_sample_pixel_rows(root / file), axis=1).any(axis=2)
            if edges.sum() * 2 > edges.size:
                return False
    return True


def _sample_pixel_rows(file: Location) -> NDArray[np.int64]:
    """Returns an array of shape (rows, width, 3); for a palette image, of its indices."""
    with open_image(file, raw=True) as image:
        if image.width * image.height > MAX_DECODED_PIXELS:
            raise BadFileError(IMAGE_TOO_LARGE, file.name)
        offsets = range(0, image.height, max(1, image.height // 128))
        rows = [np.asarray(image.crop((0, y, image.width, y + 1))) for y in offsets]
    pixels = np.atleast_3d(np.nan_to_num(np.concatenate(rows))).astype(np.int64)
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
