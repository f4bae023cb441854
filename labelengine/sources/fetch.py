"""Downloads a source's files and extracts them into its root."""

import json
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from labelengine.errors import LabelEngineError
from labelengine.manifest import DownloadFile, Manifest
from labelengine.sources.archives import extract_archive, is_archive, merge_tree
from labelengine.sources.download import ProgressCallback, download_file
from labelengine.storage import compute_digest, write_atomically

DOWNLOAD_DIRECTORY = ".downloads"  # hidden, so that listings skip it

type ProgressBarFactory = Callable[[str], AbstractContextManager[ProgressCallback]]


def fetch_source(manifest: Manifest, show_progress: ProgressBarFactory) -> list[Path]:
    """Resumes an interrupted call. Returns the existing files that differ and were not replaced."""
    root, files = manifest.root, manifest.download.files
    if not isinstance(root, Path):
        raise LabelEngineError(f"`fetch` cannot write to {root}. Use a local --data-root.")
    destinations = [root / _get_relative_destination(manifest, file) for file in files]
    (root / DOWNLOAD_DIRECTORY).mkdir(parents=True, exist_ok=True)
    conflicts = []
    try:
        with FileLock(root / DOWNLOAD_DIRECTORY / "lock", timeout=0):
            for file, destination in zip(files, destinations, strict=True):
                staging = root / DOWNLOAD_DIRECTORY / compute_digest(file.url, file.into)
                conflicts += _fetch_file(file, destination, staging, show_progress)
    except Timeout as error:
        raise LabelEngineError(f"Another fetch is writing to {root}. Wait for it.") from error
    return conflicts


def _get_relative_destination(manifest: Manifest, file: DownloadFile) -> str:
    name = file.name or unquote(PurePosixPath(urlsplit(file.url).path).name)
    path = PureWindowsPath(file.into, name)  # accepts both separators
    if path.anchor or ".." in path.parts or not PureWindowsPath(name).name or "\0" in str(path):
        raise LabelEngineError(
            f"{manifest.name}: for {file.url}, `into` and `name` must give a file inside `root`."
        )
    return path.as_posix()


def _fetch_file(
    file: DownloadFile, destination: Path, staging: Path, show_progress: ProgressBarFactory
) -> list[Path]:
    record_path, name = staging.with_suffix(".json"), destination.name
    checksums = file.model_dump(include={"sha256", "md5"}, exclude_none=True)
    if record_path.exists():
        record = json.loads(record_path.read_bytes())
        is_complete = all((destination.parent / path).exists() for path in record["files"])
        if is_complete and record["checksums"] == checksums:
            return []
    # A file that the user downloaded is verified and used, and never deleted.
    download = destination if destination.is_file() else staging / name
    with show_progress(f"Downloading {name}") as progress:
        download_file(file.url, download, checksums, progress)
    if is_archive(name):
        tree = staging / "unpacked"
        shutil.rmtree(tree, ignore_errors=True)
        with show_progress(f"Extracting {name}") as progress:
            extract_archive(download, tree, progress)
        paths = [str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file()]
        conflicts = merge_tree(tree, destination.parent)
    else:
        paths, conflicts = (
            [name],
            [] if download == destination else merge_tree(download, destination),
        )
    write_atomically(record_path, json.dumps({"checksums": checksums, "files": paths}).encode())
    shutil.rmtree(staging, ignore_errors=True)
    return conflicts
