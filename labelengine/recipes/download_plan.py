"""Estimates the download of sources from their manifests alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from labelengine.manifest import Manifest

MEGABITS_PER_SECOND = 100
# The median over the built-in sources that publish their download size.
_BYTES_PER_PIXEL = 0.4
_DEFAULT_IMAGE_SIZE = (1920, 1080)


@dataclass
class DownloadEstimate:
    download_bytes: int = 0
    disk_bytes: int = 0  # the peak: all files, and the largest source's archives
    image_count: int = 0
    pixel_count: int = 0
    manual_sources: list[str] = field(default_factory=list)
    estimated_sources: list[str] = field(default_factory=list)  # sized by their image count
    unknown_sources: list[str] = field(default_factory=list)  # missing from the totals

    @property
    def seconds(self) -> float:
        return self.download_bytes * 8 / (MEGABITS_PER_SECOND * 1e6)


def estimate_download(manifests: Iterable[Manifest]) -> DownloadEstimate:
    """Sources that use the same files, such as the DOTA versions, count once."""
    estimate = DownloadEstimate()
    sizes: dict[object, int] = {}
    for manifest in manifests:
        download, image_count = manifest.download, manifest.official_images or 0
        pixel_count = image_count * math.prod(manifest.image_size or _DEFAULT_IMAGE_SIZE)
        estimate.image_count += image_count
        estimate.pixel_count += pixel_count
        if download.instructions or not download.files:
            estimate.manual_sources.append(manifest.name)
        if download.size_gb is None:
            names = estimate.estimated_sources if image_count else estimate.unknown_sources
            names.append(manifest.name)
        size = (
            pixel_count * _BYTES_PER_PIXEL if download.size_gb is None else download.size_gb * 1e9
        )
        key = manifest.root, manifest.images
        sizes[key] = max(sizes.get(key, 0), round(size))
    estimate.download_bytes = sum(sizes.values())
    # Images are already compressed, so the extracted files are as large as their archives.
    estimate.disk_bytes = estimate.download_bytes + max(sizes.values(), default=0)
    return estimate
