"""Hashes of a run's training images, which recognise them in a test set. Imports no torch."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelengine.imaging.perceptual_hash import find_nearest_hashes

# Resized and recompressed copies differ by up to 28 of 256 bits, unrelated images by 90 or more.
MAX_COPY_BITS = 32
_PHASH_BYTES = 32
_IDENTIFIERS_KEY, _PHASHES_KEY = "training_image_marks", "training_image_phashes"
ARRAY_NAMES = (_IDENTIFIERS_KEY, _PHASHES_KEY)


class ImageIdentity(NamedTuple):
    identifiers: Sequence[str]  # the source image's id, and SHA-256 hashes of its files
    phashes: Sequence[bytes] = ()  # of the source image, or of its tiles


@dataclass(frozen=True)
class TrainingImages:
    identifiers: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    phashes: Sequence[bytes] = ()  # format 1 models have none

    @classmethod
    def from_identities(cls, identities: Sequence[ImageIdentity]) -> "TrainingImages":
        identifiers = _hash_identifiers(text for item in identities for text in item.identifiers)
        phashes = {phash for item in identities for phash in item.phashes if phash}
        return cls(np.unique(identifiers), sorted(phashes))

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "TrainingImages":
        """The inverse of `to_arrays`. Any dtype is read as its bytes."""
        phashes = arrays.get(_PHASHES_KEY, np.zeros(0, np.uint8)).reshape(-1, _PHASH_BYTES)
        return cls(arrays[_IDENTIFIERS_KEY].view("<i8"), [row.tobytes() for row in phashes])

    def to_arrays(self) -> dict[str, NDArray]:
        phashes = np.frombuffer(b"".join(self.phashes), np.uint8).copy()
        return {_IDENTIFIERS_KEY: self.identifiers.copy(), _PHASHES_KEY: phashes}

    def union(self, other: "TrainingImages") -> "TrainingImages":
        phashes = sorted({*self.phashes, *other.phashes})
        return TrainingImages(np.union1d(self.identifiers, other.identifiers), phashes)

    def contains(self, identities: Sequence[ImageIdentity]) -> NDArray[np.bool_]:
        """Whether each image is a training image, or a resized, recompressed or mirrored copy."""
        is_contained = np.zeros(len(identities), bool)
        indices = np.arange(len(identities))
        identifiers = _hash_identifiers(text for item in identities for text in item.identifiers)
        image_indices = indices.repeat([len(item.identifiers) for item in identities])
        is_contained[image_indices[np.isin(identifiers, self.identifiers)]] = True
        phashes = [phash for item in identities for phash in item.phashes]
        image_indices = indices.repeat([len(item.phashes) for item in identities])
        matches = find_nearest_hashes(phashes, self.phashes, MAX_COPY_BITS, any_orientation=True)
        is_contained[image_indices[[index for index, _, _ in matches]]] = True
        return is_contained


def _hash_identifiers(identifiers: Iterable[str]) -> NDArray[np.int64]:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in identifiers)
    return np.frombuffer(b"".join(digests), "<i8")
