"""The file metadata that detects a change without reading the content."""

from msgspec import Struct

UNREADABLE = "unreadable"


class FileStat(Struct, array_like=True, gc=False):
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0  # local files only
    sha256: str = UNREADABLE  # set by `FileHashCache`
    etag: str = ""  # of an S3 object, or the CRC-32 of a zip member

    @property
    def st_size(self) -> int:
        return self.size

    @property
    def st_mtime_ns(self) -> int:
        return self.mtime_ns

    def matches(self, other: "FileStat") -> bool:
        return (
            self.size == other.size
            and self.mtime_ns == other.mtime_ns
            and self.ctime_ns == other.ctime_ns
            and self.etag == other.etag
        )
