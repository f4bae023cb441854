"""File access for sources and corpora, local or on S3, and the caches of the work directory."""

from labelengine.storage.downloads import download_file, get_download_path
from labelengine.storage.file_hashes import FileHashCache
from labelengine.storage.file_stat import FileStat
from labelengine.storage.files import (
    PARTIAL_SUFFIX,
    get_cache_directory,
    move_file,
    replace_atomically,
    write_atomically,
)
from labelengine.storage.fsspec_path import FsspecPath, Location
from labelengine.storage.hashing import compute_digest, hash_file, hash_to_unit_interval
from labelengine.storage.inference_cache import InferenceCache
from labelengine.storage.listing import get_file_stat, get_file_stats, list_files
from labelengine.storage.locations import (
    get_relative_path,
    parse_local_path,
    parse_location,
    parse_source_root,
)
from labelengine.storage.locks import LOCK_FILE, check_lock, lock_directory
from labelengine.storage.result_store import ResultStore

__all__ = [
    "LOCK_FILE",
    "PARTIAL_SUFFIX",
    "FileHashCache",
    "FileStat",
    "FsspecPath",
    "InferenceCache",
    "Location",
    "ResultStore",
    "check_lock",
    "compute_digest",
    "download_file",
    "get_cache_directory",
    "get_download_path",
    "get_file_stat",
    "get_file_stats",
    "get_relative_path",
    "hash_file",
    "hash_to_unit_interval",
    "list_files",
    "lock_directory",
    "move_file",
    "parse_local_path",
    "parse_location",
    "parse_source_root",
    "replace_atomically",
    "write_atomically",
]
