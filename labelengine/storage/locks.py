"""Exclusive write access to a directory: an OS file lock, or a lease object on S3."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast

from labelengine.errors import LabelEngineError, StorageError
from labelengine.storage.fsspec_path import Location

if TYPE_CHECKING:
    from labelengine.storage.s3 import S3Path

LOCK_FILE = ".lock"
_LEASE_S = 120
_RENEWAL_INTERVAL_S = 20

_leases: dict[Location, "_Lease"] = {}


@contextmanager
def lock_directory(directory: Location, owner: str | None = None) -> Iterator[None]:
    """Raises `LabelEngineError` if another process holds the lock.

    A killed process releases a file lock at once, and a lease when it expires. The same `owner`
    can take a lease over earlier, so the caller must ensure that one process at a time uses it.
    """
    if isinstance(directory, Path):
        from filelock import FileLock, Timeout

        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(directory / LOCK_FILE, blocking=False).acquire()
        except Timeout:
            raise _make_conflict_error(directory) from None
        with lock:
            yield
    else:
        lease = _Lease(cast("S3Path", directory), owner or uuid.uuid4().hex)
        lease.acquire()
        _leases[directory] = lease
        try:
            yield
        finally:
            _leases.pop(directory).release()


def check_lock(directory: Location) -> None:
    """Raises if this process's lease expired, as in an outage, and another process took it."""
    if lease := _leases.get(directory):
        lease.renew()


class _Lease:
    """An object that names its owner in its metadata, and is only written conditionally."""

    def __init__(self, directory: "S3Path", owner: str) -> None:
        self._directory, self._object, self._owner = directory, directory / LOCK_FILE, owner
        self._mutex, self._released = threading.Lock(), threading.Event()

    def acquire(self) -> None:
        owner, etag, age = self._read()
        if owner not in (None, self._owner) and age < _LEASE_S:
            raise _make_conflict_error(
                self._directory, f" If it was killed, its lock expires in {_LEASE_S - age:.0f} s."
            )
        self._write(etag)
        threading.Thread(target=self._renew_until_released, daemon=True).start()

    def renew(self) -> None:
        with self._mutex:
            owner, etag, _ = self._read()
            if owner != self._owner:
                raise LabelEngineError(
                    f"The lock on {self._directory} expired and another build took it, so this "
                    "build was not published. Rerun it when the other has finished."
                )
            self._write(etag)

    def release(self) -> None:
        self._released.set()
        with self._mutex, suppress(StorageError):  # in an outage, the lease expires instead
            if self._read()[0] == self._owner:
                self._object.unlink()

    def _renew_until_released(self) -> None:
        while not self._released.wait(_RENEWAL_INTERVAL_S):
            with suppress(LabelEngineError):  # `check_lock` reports a lost lease
                self.renew()

    def _read(self) -> tuple[str | None, str | None, float]:
        """The owner, the ETag, and the age in seconds by the server's clock."""
        try:
            response = self._object.call("head_object")
        except FileNotFoundError:
            return None, None, 0
        now = parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
        owner = {key.lower(): value for key, value in response["Metadata"].items()}.get("owner", "")
        return owner, response["ETag"], (now - response["LastModified"]).total_seconds()

    def _write(self, etag: str | None) -> None:
        from labelengine.storage.s3 import PreconditionError

        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            # Unique content gives each write a new ETag.
            content, metadata = uuid.uuid4().bytes, {"owner": self._owner}
            self._object.call("put_object", Body=content, Metadata=metadata, **condition)
        except (PreconditionError, FileNotFoundError):
            raise _make_conflict_error(self._directory) from None


def _make_conflict_error(directory: Location, detail: str = "") -> LabelEngineError:
    return LabelEngineError(
        f"Another build is using {directory}. Wait for it to finish, or choose another "
        f"directory.{detail}"
    )
