"""Seeded textures, and the kinds of copies that public datasets contain."""

import io

import numpy as np
from PIL import Image, ImageOps


def make_texture(seed, size=(480, 320)):
    """Noise at several scales, like ground seen from above."""
    random = np.random.default_rng(seed)
    pixels = np.zeros((size[1], size[0], 3))
    for cell_size in (6, 18, 54):
        shape = size[1] // cell_size + 2, size[0] // cell_size + 2, 3
        noise = Image.fromarray(random.integers(0, 256, shape, np.uint8))
        pixels += np.asarray(noise.resize(size, Image.Resampling.BICUBIC)) / 3
    return Image.fromarray(pixels.astype(np.uint8))


def recompress_image(image, quality=80):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def crop_margins(image, fraction=0.07):
    x, y = round(image.width * fraction), round(image.height * fraction)
    return image.crop((x, y, image.width - x, image.height - y))


COPY_TRANSFORMS = {
    "resized": lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    "mirrored": ImageOps.mirror,
    "rotated": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "tilted": lambda image: image.rotate(15, Image.Resampling.BICUBIC),
    "letterboxed": lambda image: ImageOps.pad(image, (416, 416), color="grey"),
    "cropped": crop_margins,
    "stretched": lambda image: crop_margins(image).resize((640, 640)),
    "tiled": lambda image: image.crop((image.width // 2, image.height // 2, *image.size)),
    "mirrored-tile": lambda image: ImageOps.flip(
        image.crop((0, 0, image.width // 2, image.height // 2))
    ),
}
