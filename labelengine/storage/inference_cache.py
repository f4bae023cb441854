"""Raw model outputs, cached so that no inference runs twice."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from labelengine.storage.cache_files import read_cache_file, write_cache_file
from labelengine.storage.hashing import compute_digest


class InferenceCache:
    """One file for each namespace and image, with the prediction for each input.

    A namespace is everything besides the image and the input that determines a prediction: the
    role, model id, revision and prompt. It never contains a URL or a path.
    """

    def __init__(self, work_dir: Path) -> None:
        self.directory = work_dir / "answers"

    def get_or_compute[Input, Prediction](
        self,
        namespace: object,
        image_key: str,
        inputs: Sequence[Input],
        compute: Callable[[list[Input]], Sequence[Prediction]],
        prediction_type: type[Prediction],
    ) -> list[Prediction]:
        """Calls `compute` at most once, with the inputs that have no cached prediction."""
        cached = self.load(namespace, image_key, prediction_type)
        keys = [compute_digest(item) for item in inputs]
        misses = {key: item for key, item in zip(keys, inputs, strict=True) if key not in cached}
        if misses:
            cached.update(zip(misses, compute(list(misses.values())), strict=True))
            self.save(namespace, image_key, cached)
        return [cached[key] for key in keys]

    def load[Prediction](
        self, namespace: object, image_key: str, prediction_type: type[Prediction]
    ) -> dict[str, Prediction]:
        """Empty if the file is missing or corrupt."""
        path = self._get_path(namespace, image_key)
        try:
            return read_cache_file(path, dict[str, prediction_type])  # type: ignore[valid-type]
        except (FileNotFoundError, msgspec.DecodeError):
            return {}

    def save[Prediction](
        self, namespace: object, image_key: str, predictions: dict[str, Prediction]
    ) -> None:
        write_cache_file(self._get_path(namespace, image_key), predictions)

    def _get_path(self, namespace: object, image_key: str) -> Path:
        name = compute_digest(image_key)
        return self.directory / compute_digest(namespace) / name[:2] / name
