"""Local features that are invariant to resizing, cropping, rotation, mirroring and recompression.

Keypoints are difference-of-Gaussian extrema. Each has a 64-bit code: the signs of the DCT of its
oriented patch. The bits are nearly independent, so a part of a code is a hash table key without a
trained quantizer, and a mirrored patch has the same code. SIFT and ORB offer neither property.
"""

import functools
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image

VERSION = 1

# Lengths are in pixels of the resized image. `angle` is in 1/256 of a turn.
KEYPOINT_DTYPE = np.dtype(
    [
        ("x", "<u2"),
        ("y", "<u2"),
        ("scale", "<f2"),
        ("angle", "u1"),
        ("mirrored", "?"),
        ("code", "<u8"),
    ]
)
type Keypoints = NDArray[np.void]
type _FloatArray = NDArray[np.float32]

DEFAULT_SIZE = 960  # half of 1080p, which a JPEG decodes to directly
_MIN_SIZE, _MAX_SIZE = 320, 4096
_LEVELS_PER_OCTAVE = 3
_SIGMAS = 1.4 * 2 ** (np.arange(_LEVELS_PER_OCTAVE + 3) / _LEVELS_PER_OCTAVE)
MIN_SCALE = float(_SIGMAS[1])
_MIN_CONTRAST = 0.15  # in grey levels; low, so that water and night scenes have keypoints
_MAX_CURVATURE_RATIO = 12  # an extremum on an edge has no stable position
_SUPPRESSION_RADIUS, PATCH_RADIUS = 2.5, 8.0  # multiples of a keypoint's scale
_PATCH_SIZE = 14
_MAX_PATCHES = 2**14  # per call of cv2.remap, which accepts fewer than 2**15 rows


class ImageFeatures(Struct, array_like=True, gc=False):
    """The keypoints of an image that was resized to `width` and `height`."""

    width: int
    height: int
    data: bytes

    @property
    def keypoints(self) -> Keypoints:
        return np.frombuffer(self.data, KEYPOINT_DTYPE)


class _PatchBasis(NamedTuple):
    positions: NDArray[np.complex64]
    orientation_weights: NDArray[np.complex64]
    dct: _FloatArray
    is_odd: NDArray[np.bool_]  # per bit: whether mirroring inverts it


def get_feature_size(width: int, height: int, target_size: int = DEFAULT_SIZE) -> tuple[int, int]:
    """Reduces the longer edge towards `target_size`, by at most half, so that tiles still match."""
    length = max(width, height)
    resized = np.clip(min(length, max(target_size, length / 2)), _MIN_SIZE, _MAX_SIZE)
    return max(1, round(width * resized / length)), max(1, round(height * resized / length))


def extract_features(image: Image.Image, size: tuple[int, int] | None = None) -> ImageFeatures:
    """Selects keypoints by their neighbourhood alone, so that a crop selects the same ones."""
    size = size or get_feature_size(*image.size)
    interpolation = cv2.INTER_AREA if size[0] < image.width else cv2.INTER_CUBIC
    grey = cv2.resize(np.asarray(image.convert("L")), size, interpolation=interpolation)
    # A sampled image already has a blur of about 0.5 pixels.
    base = _blur_image(grey.astype(np.float32), np.sqrt(_SIGMAS[0] ** 2 - 0.5**2))
    parts, stride = [], 1
    while min(base.shape) >= 16:
        levels = [base]
        for sigma in np.sqrt(np.diff(_SIGMAS**2)):
            levels.append(_blur_image(levels[-1], sigma))
        for level, points in _detect_keypoints(levels):
            for start in range(0, len(points), _MAX_PATCHES):
                batch = points[start : start + _MAX_PATCHES]
                parts.append(_describe_keypoints(levels[level - 1], batch, stride).tobytes())
        base, stride = np.ascontiguousarray(levels[_LEVELS_PER_OCTAVE][::2, ::2]), 2 * stride
    return ImageFeatures(*size, b"".join(parts))


def _blur_image(image: _FloatArray, sigma: float) -> _FloatArray:
    kernel_size = 2 * round(3 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (kernel_size, kernel_size), sigma))


def _detect_keypoints(levels: list[_FloatArray]) -> Iterator[tuple[int, _FloatArray]]:
    """Yields each level's index and its keypoints, as rows of x, y and scale."""
    responses = [np.asarray(cv2.absdiff(fine, coarse)) for fine, coarse in pairwise(levels)]
    height, width = levels[0].shape
    offsets = (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2)).reshape(9, 1)
    for level in range(1, _LEVELS_PER_OCTAVE + 1):
        kernel_size = 2 * round(_SUPPRESSION_RADIUS * _SIGMAS[level]) + 1
        response = responses[level]
        maxima = cv2.dilate(response, np.ones((kernel_size, kernel_size), np.uint8))
        y, x = np.divmod(np.flatnonzero((response == maxima) & (response > _MIN_CONTRAST)), width)
        is_interior = (x > 1) & (y > 1) & (x < width - 2) & (y < height - 2)
        x, y = x[is_interior], y[is_interior]
        below, window, above = (
            values.ravel()[y * width + x + offsets] for values in responses[level - 1 : level + 2]
        )
        centre, lower, upper = window[4], below.max(axis=0), above.max(axis=0)
        dx, dy = (window[5] - window[3]) / 2, (window[7] - window[1]) / 2
        dxx, dyy = window[5] + window[3] - 2 * centre, window[7] + window[1] - 2 * centre
        dxy = (window[8] + window[0] - window[2] - window[6]) / 4
        determinant = dxx * dyy - dxy**2
        is_stable = _MAX_CURVATURE_RATIO * determinant > (dxx + dyy) ** 2
        is_stable &= (centre > lower) & (centre > upper)
        with np.errstate(all="ignore"):  # only unstable extrema divide by zero
            level_offset = (upper - lower) / (2 * (2 * centre - lower - upper))
            columns = [
                x - ((dyy * dx - dxy * dy) / determinant).clip(-1, 1),
                y - ((dxx * dy - dxy * dx) / determinant).clip(-1, 1),
                _SIGMAS[level] * 2 ** (level_offset / _LEVELS_PER_OCTAVE),
            ]
        yield level, np.stack(columns, axis=1)[is_stable].astype(np.float32)


def _describe_keypoints(image: _FloatArray, points: _FloatArray, stride: int) -> Keypoints:
    basis = _get_patch_basis()
    centres, radii = points[:, :1] + 1j * points[:, 1:2], points[:, 2:] * PATCH_RADIUS

    def sample_patches(x_axes: NDArray[np.inexact]) -> _FloatArray:
        grid = (centres + x_axes * basis.positions).astype(np.complex64)
        x, y = np.ascontiguousarray(grid.real), np.ascontiguousarray(grid.imag)
        return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))

    # np.einsum is single-threaded, so the signs do not depend on the BLAS thread count.
    angles = np.angle(np.einsum("ij,j", sample_patches(radii), basis.orientation_weights))
    patches = sample_patches(radii * np.exp(1j * angles)[:, None])
    signs = np.einsum("ij,kj", patches, basis.dct) > 0
    # Mirroring negates the odd vertical frequencies. The first of them selects a canonical form.
    bits = signs[:, 1:] ^ (signs[:, :1] & basis.is_odd)
    keypoints = np.empty(len(points), KEYPOINT_DTYPE)
    keypoints["x"], keypoints["y"] = np.round(points[:, :2].T * stride)
    keypoints["scale"] = points[:, 2] * stride
    keypoints["angle"] = np.round(angles / (2 * np.pi) * 256) % 256
    keypoints["mirrored"] = signs[:, 0]
    keypoints["code"] = np.packbits(bits.ravel(), bitorder="little").view("<u8")
    return keypoints


@functools.cache
def _get_patch_basis() -> _PatchBasis:
    axis = (np.arange(_PATCH_SIZE) + 0.5) / _PATCH_SIZE
    y, x = np.meshgrid(2 * axis - 1, 2 * axis - 1, indexing="ij")
    positions = (x + 1j * y).ravel().astype(np.complex64)
    # Detection and orientation largely determine the nine lowest frequencies.
    frequencies = sorted(np.ndindex(10, 10), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)[9:73]
    dct = [
        np.outer(np.cos(np.pi * vertical * axis), np.cos(np.pi * horizontal * axis)).ravel()
        for vertical, horizontal in [(1, 1), *frequencies]
    ]
    return _PatchBasis(
        positions,
        positions * np.exp(-4 * abs(positions) ** 2),
        np.array(dct, np.float32),
        np.array([vertical % 2 == 1 for vertical, _ in frequencies]),
    )
