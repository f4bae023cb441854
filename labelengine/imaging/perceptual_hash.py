"""A 256-bit perceptual hash that is invariant to resizing and recompression."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

HASH_IMAGE_SIZE = 64  # an image decoded at this size or larger has the full image's hash
_FREQUENCY_COUNT = 16
_BIT_COUNT = _FREQUENCY_COUNT**2
_BLOCK_SIZE = 512


@functools.cache
def _get_dct_basis() -> NDArray[np.float32]:
    angles = np.outer(np.arange(_FREQUENCY_COUNT), np.arange(HASH_IMAGE_SIZE) + 0.5)
    return np.cos(angles * np.pi / HASH_IMAGE_SIZE).astype(np.float32)


def compute_perceptual_hash(image: Image.Image) -> bytes:
    """Returns the signs of the lowest DCT frequencies, or `b""` for a flat image."""
    thumbnail = image.convert("L").resize((HASH_IMAGE_SIZE,) * 2, Image.Resampling.BILINEAR)
    grey = np.asarray(thumbnail, dtype=np.float32)
    if np.ptp(grey) < 3:  # the signs would be noise
        return b""
    spectrum = (_get_dct_basis() @ grey @ _get_dct_basis().T).ravel()
    return np.packbits(spectrum > np.sort(spectrum)[_BIT_COUNT // 2]).tobytes()


def find_nearest_hashes(
    hashes: Sequence[bytes],
    references: Sequence[bytes],
    max_bits: int,
    *,
    any_orientation: bool = False,
) -> Iterator[tuple[int, int, int]]:
    """Yields (index, nearest reference's index, distance) where the distance is <= `max_bits`.

    With `any_orientation`, references also match when mirrored or rotated by a multiple of 90°.
    """
    for indices, reference_indices, distances in _compute_distances(
        hashes, references, any_orientation
    ):
        for row in np.flatnonzero(distances.min(axis=1) <= max_bits):
            column = int(distances[row].argmin())
            yield indices[row], reference_indices[column], int(distances[row, column])


def find_similar_hashes(
    hashes: Sequence[bytes], references: Sequence[bytes], max_bits: int
) -> Iterator[tuple[int, list[int]]]:
    """Yields each index with all references within `max_bits`, in any orientation."""
    for indices, reference_indices, distances in _compute_distances(hashes, references, True):
        for row in np.flatnonzero(distances.min(axis=1) <= max_bits):
            columns = np.flatnonzero(distances[row] <= max_bits).tolist()
            yield indices[row], [reference_indices[column] for column in columns]


def _compute_distances(
    hashes: Sequence[bytes], references: Sequence[bytes], any_orientation: bool
) -> Iterator[tuple[list[int], list[int], NDArray[np.float32]]]:
    """Yields blocks of Hamming distances between non-empty hashes, with both axes' indices."""
    indices = [index for index, value in enumerate(hashes) if value]
    reference_indices = [index for index, value in enumerate(references) if value]
    if not reference_indices:
        return
    reference_signs = _unpack_signs([references[index] for index in reference_indices]).T
    for start in range(0, len(indices), _BLOCK_SIZE):
        block = indices[start : start + _BLOCK_SIZE]
        signs = _unpack_signs([hashes[index] for index in block])
        # On vectors of +1 and -1, a matrix product counts equal bits faster than XOR does.
        products = signs @ reference_signs
        for variant in _reorient_signs(signs) if any_orientation else ():
            np.maximum(products, variant @ reference_signs, out=products)
        products *= -0.5
        products += _BIT_COUNT / 2
        yield block, reference_indices, products


def _reorient_signs(signs: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Returns the other seven orientations. Mirroring an axis negates its odd frequencies."""
    spectra = signs.reshape(-1, _FREQUENCY_COUNT, _FREQUENCY_COUNT)
    identity = np.ones(_FREQUENCY_COUNT, np.float32)
    mirror = np.resize(np.array([1, -1], np.float32), _FREQUENCY_COUNT)
    return [
        (spectrum * np.outer(vertical, horizontal)).reshape(signs.shape)
        for spectrum in (spectra, spectra.transpose(0, 2, 1))
        for vertical in (identity, mirror)
        for horizontal in (identity, mirror)
    ][1:]


def _unpack_signs(hashes: Sequence[bytes]) -> NDArray[np.float32]:
    bits = np.unpackbits(np.frombuffer(b"".join(hashes), np.uint8)).reshape(-1, _BIT_COUNT)
    return bits.astype(np.float32) * np.float32(2) - np.float32(1)
