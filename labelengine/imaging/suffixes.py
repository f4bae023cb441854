"""The file name suffixes of images and videos."""

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif"}
)
# Excludes DJI's .LRF and GoPro's .LRV, which are low-resolution proxies of another video.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}
)


def get_suffix(path: str) -> str:
    """The suffix in lower case. Many times faster than pathlib."""
    return path[path.rfind(".") :].lower()
