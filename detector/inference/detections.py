"""A detector's output for one image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelengine.imaging.decoding import load_image
from labelengine.imaging.drawing import draw_boxes, get_label_color


@dataclass(frozen=True)
class Detections:
    """Parallel arrays, best score first. Boxes are pixel x0, y0, x1, y1 in the upright image."""

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]  # indices into `prompts`
    prompts: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Detections":
        """Selects by slice, mask or indices, as in `detections[detections.scores > 0.5]`."""
        return Detections(self.boxes[index], self.scores[index], self.classes[index], self.prompts)

    @property
    def labels(self) -> list[str]:
        return [self.prompts[index] for index in self.classes]

    def records(self) -> list[dict[str, Any]]:
        """JSON-serialisable records."""
        boxes = self.boxes.astype(float).round(2).tolist()
        scores = self.scores.astype(float).round(4).tolist()
        return [
            {"label": label, "score": score, "bbox": box}
            for label, score, box in zip(self.labels, scores, boxes, strict=True)
        ]

    def draw(self, image: str | Path | Image.Image) -> Image.Image:
        """A copy of the image, or of its file's pixels, with the boxes on it."""
        annotations = [
            (item["bbox"], f"{item['label']} {item['score']:.2f}", get_label_color(item["label"]))
            for item in reversed(self.records())
        ]
        pixels = image if isinstance(image, Image.Image) else load_image(Path(image))
        return draw_boxes(pixels, annotations)
