"""A stage's access to pixels, settings and the inference cache."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from PIL import Image

from labelengine.core.records import ImageReference
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.settings import Settings
from labelengine.storage import InferenceCache, Location, hash_file


@dataclass(frozen=True)
class StageContext:
    root: Location  # of the samples' source
    work_dir: Path
    settings: Settings

    @property
    def inference_cache(self) -> InferenceCache:
        return InferenceCache(self.work_dir)

    def with_tiling(self, allowed: bool) -> Self:
        """A manifest can disable tiling, but not enable it."""
        tiles = self.settings.tiles
        tiles = tiles.model_copy(update={"enabled": tiles.enabled and allowed})
        return replace(self, settings=self.settings.model_copy(update={"tiles": tiles}))

    def get_image_path(self, image: ImageReference) -> Location:
        return (self.work_dir if image.extracted else self.root) / image.file

    def load_image(self, image: ImageReference, min_side: int | None = None) -> Image.Image:
        path = self.get_image_path(image)
        return load_image(path, use_exif=image.use_exif, border=image.border, min_side=min_side)

    def read_image_bytes(self, image: ImageReference) -> bytes:
        try:
            content = self.get_image_path(image).read_bytes()
        except FileNotFoundError:
            raise self._make_changed_error(image) from None
        if hashlib.sha256(content).hexdigest() != image.sha256:
            raise self._make_changed_error(image)
        return content

    def check_unchanged(self, image: ImageReference) -> None:
        """Results are cached under the hash that the file had in the read stage."""
        path = self.get_image_path(image)
        if not (path.is_file() and hash_file(path) == image.sha256):
            raise self._make_changed_error(image)

    def _make_changed_error(self, image: ImageReference) -> LabelEngineError:
        return LabelEngineError(
            f"{self.get_image_path(image)} has moved or changed since it was read. Rerun the "
            "build with its source among the targets."
        )
