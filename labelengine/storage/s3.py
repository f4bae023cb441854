"""S3 and compatible object stores, configured by the standard AWS variables and files."""

import errno
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal, cast

import aiohttp
from botocore import exceptions
from fsspec.spec import AbstractBufferedFile
from s3fs import S3FileSystem

from labelengine.errors import StorageError
from labelengine.storage.file_stat import FileStat
from labelengine.storage.fsspec_path import FsspecPath

_READ_AHEAD_BYTES = 2**20
_CREDENTIALS_HINT = (
    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and the bucket's policy."
)
_CLIENT_ERRORS = (OSError, exceptions.BotoCoreError, exceptions.ClientError, aiohttp.ClientError)


class PreconditionError(StorageError):
    """The object changed before a conditional write."""


class S3Path(FsspecPath):
    @contextmanager
    def connect(self) -> Iterator[tuple[S3FileSystem, str]]:
        environment = frozenset((k, os.environ[k]) for k in os.environ if k.startswith("AWS_"))
        try:
            yield _get_filesystem(os.getpid(), environment), str(self).removeprefix("s3://")
        except (*_CLIENT_ERRORS, ValueError) as error:
            raise self._translate_error(error) from error

    def open(self, mode: Literal["rb"], buffering: int = -1) -> BinaryIO:
        return cast(BinaryIO, _ObjectReader(self, max(buffering, 0) or _READ_AHEAD_BYTES))

    def call(self, operation: str, **parameters: object) -> dict[str, Any]:
        """An S3 API operation on this object, for what fsspec has no method for."""
        with self.connect() as (filesystem, path):
            bucket = path.partition("/")[0]
            return filesystem.call_s3(operation, Bucket=bucket, Key=self.key, **parameters)

    def _get_type(self) -> str | None:
        if self.key:
            return super()._get_type()
        with self.connect() as (filesystem, bucket):  # HeadBucket has no error codes
            filesystem.call_s3("list_objects_v2", Bucket=bucket, MaxKeys=1)
        return "directory"

    @staticmethod
    def _to_stat(info: dict[str, Any]) -> FileStat:
        # A listing has milliseconds and a HEAD request only seconds.
        mtime_ns = int(info["LastModified"].timestamp()) * 10**9
        return FileStat(info["size"], mtime_ns, etag=info["ETag"].strip('"'))

    def _translate_error(self, error: Exception) -> Exception:
        response = getattr(error.__cause__, "response", None) or {}
        code = response.get("Error", {}).get("Code")
        if code == "NoSuchBucket":
            return StorageError(
                f"{self}: the bucket does not exist. Create it, or check its name and "
                "AWS_ENDPOINT_URL."
            )
        if code in ("PreconditionFailed", "ConditionalRequestConflict"):
            return PreconditionError(f"{self} was changed by another process.")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        if isinstance(error, PermissionError | exceptions.NoCredentialsError):
            return StorageError(f"{self}: access denied ({error}). {_CREDENTIALS_HINT}")
        return StorageError(
            f"{self}: the object store request failed ({str(error) or type(error).__name__}). "
            "Check the URL, the network and AWS_ENDPOINT_URL, then rerun the command: a build "
            "resumes where it stopped."
        )


class _ObjectReader(AbstractBufferedFile):
    """A seekable object whose range requests raise `StorageError`."""

    def __init__(self, location: S3Path, block_size: int) -> None:
        self._location = location
        super().__init__(None, str(location), "rb", block_size, size=location.stat().size)

    def __repr__(self) -> str:
        return self.path

    __str__ = __repr__

    def _fetch_range(self, start: int, end: int) -> bytes:
        with self._location.connect() as (filesystem, path):
            return filesystem.cat_file(path, start=start, end=end)


@functools.cache
def _get_filesystem(process_id: int, environment: frozenset[tuple[str, str]]) -> S3FileSystem:
    """The parameters are the cache key: a client survives neither a fork nor new credentials."""
    return S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,  # other processes write to the corpus
        max_concurrency=1,  # otherwise every read starts with a HEAD request
        config_kwargs={"max_pool_connections": 32},
    )
