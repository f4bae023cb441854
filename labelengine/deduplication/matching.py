"""Finds images that show the same pixels: a hash table search, then a geometric verification."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from labelengine.deduplication.features import (
    KEYPOINT_DTYPE,
    MIN_SCALE,
    PATCH_RADIUS,
    ImageFeatures,
    Keypoints,
)

VERSION = 2

_KEY_BITS, _KEY_SHIFTS = 22, (0, 21, 42)  # one hash table for each third of a code
_MAX_BUCKET_SIZE = 32  # bounds the cost of a pattern that is common, or in every frame of a video
# Hamming distances between codes: for a match by code alone, and at a predicted position.
_MAX_DISTANCE, _MAX_GUIDED_DISTANCE = 11, 16
_MAX_VERIFIED_KEYPOINTS = 1500
_MAX_CANDIDATES = 8
_KEYPOINTS_PER_CELL = 10
_MIN_MATCHES = 6
_MAX_ZOOM, _MAX_STRETCH = 16, 2


class Overlap(NamedTuple):
    """The region that two images have in common under one affine transform."""

    area: float = 0.0  # as a fraction of the smaller image
    coverage: float = 0.0  # the fraction of the region's cells that contain a matched keypoint
    coarse_coverage: float = 0.0  # the same without the finest keypoints, which noise dominates

    @property
    def is_copy(self) -> bool:
        """A common logo or on-screen display matches in too few cells to pass."""
        return self.area >= 0.15 and self.coverage >= 0.6

    @property
    def is_near_duplicate(self) -> bool:
        """Also true for one scene at another time, or from a slightly different position."""
        return self.is_copy or (
            self.area >= 0.3 and max(self.coverage, self.coarse_coverage) >= 0.3
        )


class _HashTable(NamedTuple):
    shift: int
    offsets: NDArray[np.int32]  # of each key's bucket in the two arrays below
    keypoint_indices: NDArray[np.int32]
    codes: NDArray[np.uint64]


class FeatureIndex:
    """An inverted index over the keypoints of `references`."""

    def __init__(self, references: Sequence[ImageFeatures]) -> None:
        self.references = references
        self._keypoints = np.frombuffer(b"".join(r.data for r in references), KEYPOINT_DTYPE)
        counts = [len(reference.keypoints) for reference in references]
        self._image_indices = np.repeat(np.arange(len(references), dtype=np.int32), counts)
        codes = np.ascontiguousarray(self._keypoints["code"])
        self._tables = [_build_table(codes, shift) for shift in _KEY_SHIFTS]

    def find_copy(self, query: ImageFeatures) -> int | None:
        """Returns the index of a reference that has pixels in common with `query`."""
        for index in self.find_candidates(query)[:_MAX_CANDIDATES]:
            if measure_overlap(query, self.references[index]).is_copy:
                return index
        return None

    def find_candidates(self, query: ImageFeatures) -> list[int]:
        """Returns the references in which two matches agree on a transform, most such first."""
        query_indices, reference_indices = self._match_codes(query.keypoints["code"])
        images = self._image_indices[reference_indices]
        source, target = query.keypoints[query_indices], self._keypoints[reference_indices]
        # Each match implies a similarity transform: z -> factor * z + constant, on complex points.
        is_mirrored = source["mirrored"] != target["mirrored"]
        sign = np.where(is_mirrored, -1, 1)
        source_points = source["x"] + 1j * sign * source["y"]
        target_points = target["x"] + 1j * target["y"]
        rotation = (target["angle"] - sign * source["angle"]) * (2 * np.pi / 256)
        factors = target["scale"].astype(float) / source["scale"] * np.exp(1j * rotation)
        votes = []
        for lag in 1, 2, 3:  # the matches are sorted by image
            offset = target_points[lag:] - target_points[:-lag]
            predicted = factors[lag:] * (source_points[lag:] - source_points[:-lag])
            is_consistent = (images[lag:] == images[:-lag]) & (sign[lag:] == sign[:-lag])
            is_consistent &= abs(factors[lag:] / factors[:-lag] - 1) < 0.25
            is_consistent &= (abs(predicted - offset) < 0.2 * abs(offset)) & (abs(offset) > 8)
            votes.append(images[lag:][is_consistent])
        candidates, counts = np.unique(np.concatenate(votes), return_counts=True)
        return [int(index) for index in candidates[np.argsort(-counts, kind="stable")]]

    def _match_codes(self, codes: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Returns pairs of indices into `codes` and the index's keypoints, sorted by the latter."""
        pairs = []
        for table in self._tables:
            keys = _get_keys(codes, table.shift)
            starts = table.offsets[keys]
            sizes = np.minimum(table.offsets[keys + 1] - starts, _MAX_BUCKET_SIZE)
            queries = np.repeat(np.arange(len(codes)), sizes)
            entries = np.arange(len(queries)) + (starts - np.cumsum(sizes) + sizes)[queries]
            is_match = np.bitwise_count(codes[queries] ^ table.codes[entries]) <= _MAX_DISTANCE
            references = table.keypoint_indices[entries[is_match]].astype(np.int64)
            pairs.append(references << 32 | queries[is_match])
        unique_pairs = np.unique(np.concatenate(pairs))
        return unique_pairs & 0xFFFFFFFF, unique_pairs >> 32


def _get_keys(codes: NDArray[np.uint64], shift: int) -> NDArray[np.int64]:
    return (codes >> np.uint64(shift)).astype(np.int64) & (2**_KEY_BITS - 1)


def _build_table(codes: NDArray[np.uint64], shift: int) -> _HashTable:
    keys = _get_keys(codes, shift)
    # Sorting packed values is several times faster than a stable argsort.
    order = (np.sort(keys << 32 | np.arange(len(keys))) & 0xFFFFFFFF).astype(np.int32)
    offsets = np.cumsum(np.bincount(keys + 1, minlength=2**_KEY_BITS + 1), dtype=np.int32)
    return _HashTable(shift, offsets, order, codes[order])


def measure_overlap(query: ImageFeatures, reference: ImageFeatures) -> Overlap:
    """Fits an affine transform with RANSAC, and checks it on all keypoints of the common region."""
    source, target = query.keypoints, reference.keypoints
    transform = _estimate_transform(source, target)
    if transform is None:
        return Overlap()
    zoom = np.sqrt(abs(np.linalg.det(transform[:, :2])))
    projected = _get_points(source) @ transform[:, :2].T + transform[:, 2]
    scales = source["scale"] * zoom
    # Only these keypoints can have a counterpart: `reference` resolves them and has their patch.
    margins = scales[:, None] * PATCH_RADIUS / 4
    size = np.array([reference.width, reference.height])
    is_inside = ((projected > margins) & (projected < size - margins)).all(axis=1)
    indices = _subsample_indices(np.flatnonzero(is_inside & (scales >= MIN_SCALE)))
    rows, columns = np.nonzero(_compute_distances(source[indices], target) <= _MAX_GUIDED_DISTANCE)
    errors = np.linalg.norm(projected[indices[rows]] - _get_points(target)[columns], axis=1)
    is_matched = np.zeros(len(indices), bool)
    is_matched[rows[errors < np.maximum(2.5, scales[indices[rows]] / 2)]] = True
    outline = _get_corners(query) @ transform[:, :2].T + transform[:, 2]
    area, _ = cv2.intersectConvexConvex(outline.astype(np.float32), _get_corners(reference))
    smaller_area = min(size.prod(), query.width * query.height * zoom**2)
    is_coarse = scales[indices] >= 2 * MIN_SCALE * max(1, zoom)
    return Overlap(
        float(area / smaller_area),
        _measure_coverage(projected[indices], is_matched),
        _measure_coverage(projected[indices[is_coarse]], is_matched[is_coarse]),
    )


def _estimate_transform(source: Keypoints, target: Keypoints) -> NDArray[np.float64] | None:
    if min(len(source), len(target)) < _MIN_MATCHES:
        return None
    # One keypoint set stays complete, so that a small tile keeps all of its counterparts.
    is_swapped = len(source) > len(target)
    smaller, larger = (target, source) if is_swapped else (source, target)
    smaller = smaller[_subsample_indices(np.arange(len(smaller)))]
    distances = _compute_distances(smaller, larger)
    is_match = distances.min(axis=1) <= _MAX_DISTANCE
    if is_match.sum() < 4:
        return None
    pair = _get_points(smaller[is_match]), _get_points(larger[distances.argmin(axis=1)[is_match]])
    source_points, target_points = pair[::-1] if is_swapped else pair
    transform, _ = cv2.estimateAffine2D(source_points, target_points, ransacReprojThreshold=3)
    if transform is None or not np.isfinite(transform).all():
        return None
    major, minor = np.linalg.svd(transform[:, :2], compute_uv=False)
    is_plausible = minor > 1 / _MAX_ZOOM and major < min(_MAX_ZOOM, _MAX_STRETCH * minor)
    return np.asarray(transform, np.float64) if is_plausible else None


def _measure_coverage(points: NDArray[np.floating], is_matched: NDArray[np.bool_]) -> float:
    """Cells have equal keypoint counts, so that regions without texture do not count."""
    if is_matched.sum() < _MIN_MATCHES:
        return 0
    grid_size = max(2, round(np.sqrt(len(points) / _KEYPOINTS_PER_CELL)))
    columns, cells = np.empty((2, len(points)), np.intp)
    rank_fractions = np.arange(len(points)) / len(points)
    columns[np.argsort(points[:, 0], kind="stable")] = rank_fractions * grid_size
    cells[np.lexsort((points[:, 1], columns))] = rank_fractions * grid_size**2
    return len(np.unique(cells[is_matched])) / grid_size**2


def _subsample_indices(indices: NDArray[np.intp]) -> NDArray[np.intp]:
    return indices[:: 1 + len(indices) // _MAX_VERIFIED_KEYPOINTS]


def _compute_distances(first: Keypoints, second: Keypoints) -> NDArray[np.uint8]:
    return np.bitwise_count(first["code"][:, None] ^ np.ascontiguousarray(second["code"]))


def _get_points(keypoints: Keypoints) -> NDArray[np.float32]:
    return np.stack([keypoints["x"], keypoints["y"]], axis=1).astype(np.float32)


def _get_corners(features: ImageFeatures) -> NDArray[np.float32]:
    width, height = features.width, features.height
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
