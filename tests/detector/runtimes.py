"""Real networks with random weights, and a fake runtime with known outputs."""

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw

from detector.data.image_hashes import TrainingImages
from detector.models import build_network
from detector.models.artifact import WEIGHTS_FILE, ModelArtifact, ModelCard
from detector.models.base import to_network_input
from detector.settings.pretrained import CLIP_VIT_B32
from detector.settings.training import resolve_train_settings
from detector.text import embed
from tests.support.builds import make_image

COLOURS = {"car": (255, 0, 0), "person": (0, 255, 0), "boat": (0, 0, 255)}


def make_card(settings, labels=tuple(COLOURS)):
    values = resolve_train_settings(settings).model_dump(mode="json")
    return ModelCard(values, CLIP_VIT_B32, 512, {"lake": 1}, list(labels), [], step=1, steps=1)


def write_random_run(directory, settings):
    """Every layer affects the output, including the zero-initialised ones."""
    torch.manual_seed(0)
    card = make_card(settings)
    network = build_network(card.train_settings, card.text_width, pretrained=False)
    image_size = card.train_settings.image_size
    pixels = torch.from_numpy(
        np.stack([make_image(seed, (image_size, image_size)) for seed in range(4)])
    )
    text = embed(CLIP_VIT_B32, card.labels).expand(len(pixels), -1, -1)
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
            elif parameter.ndim == 0 and parameter < -4:  # the prior that keeps scores low
                parameter.zero_()
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight *= 0.3  # or the layers would amplify each rounding error
        network(to_network_input(pixels), text, torch.ones(text.shape[:2], dtype=torch.bool))
    directory.mkdir()
    ModelArtifact(card, network.state_dict()).save(directory / WEIGHTS_FILE)
    return directory


def draw_rectangles(size, objects):
    """`objects` are (label, box)."""
    image = Image.new("RGB", size)
    for label, (x0, y0, x1, y1) in objects:
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), COLOURS[label])
    return image


class BlobRuntime:
    """Detects drawn rectangles of at least 4 input pixels. Scores decrease from the top down."""

    fixed_prompts = None

    def __init__(self, model="cage-s"):
        self.card = make_card({"model": model, "image_size": 256})
        self.training_images = TrainingImages()
        self.shapes, self.batch_sizes = [], []
        self._names = embed(CLIP_VIT_B32, list(COLOURS))

    def __call__(self, pixels, text):
        self.shapes.append(tuple(pixels.shape[1:3]))
        self.batch_sizes.append(len(pixels))
        prompt_matrix = (self._names[:, None] == text).all(dim=2).float()
        return zip(
            *(self._find_blobs(image, prompt_matrix) for image in pixels.numpy()), strict=True
        )

    def _find_blobs(self, image, prompt_matrix):
        boxes, channels = [], []
        for channel in range(3):
            mask = (image[..., channel] > 127).astype(np.uint8)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
                if min(width, height) >= 4:
                    boxes.append((x, y, x + width, y + height))
                    channels.append(channel)
        box_tensor = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)
        return box_tensor, (0.9 - 1e-7 * box_tensor[:, 1:2]) * prompt_matrix[channels]


class TwoLabelRuntime(BlobRuntime):
    """Also gives every blob half of its score for the next prompt."""

    def __call__(self, pixels, text):
        boxes, scores = super().__call__(pixels, text)
        return boxes, [item + item.roll(1, dims=1) / 2 for item in scores]
