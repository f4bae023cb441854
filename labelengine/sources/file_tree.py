"""Lists, sorts and summarises the files under a source root."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from labelengine import storage
from labelengine.manifest.patterns import Pattern

_SYSTEM_FILE_NAMES = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}
)
_DIGITS = re.compile(r"[0-9]+")


def list_files(root: storage.Location, patterns: Sequence[Pattern] | None = None) -> list[str]:
    """Skips hidden and system files, and directories in which none of `patterns` can match."""
    return storage.list_files(
        root,
        lambda name: name[0] != "." and name.lower() not in _SYSTEM_FILE_NAMES,
        lambda parts: patterns is None or any(p.can_match_under(parts) for p in patterns),
    )


def get_natural_sort_key(text: str) -> str:
    """Sorts `2.jpg` before `10.jpg`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text.lower())


def describe_files(files: Iterable[str], limit: int = 12) -> str:
    """The `limit` most frequent globs, one per line, such as `images/*.jpg (548)`."""
    globs: Counter[str] = Counter()
    for file in files:
        directory, slash, name = file.rpartition("/")
        globs[directory + slash + ("*." + name.rpartition(".")[2] if "." in name else name)] += 1
    lines = [f"{glob} ({count:,})" for glob, count in sorted(globs.most_common(limit))]
    if len(globs) > limit:
        lines.append(f"and {len(globs) - limit:,} more")
    return "\n".join(f"    {replace_surrogates(line)}" for line in lines or ["no files"])


def replace_surrogates(path: str) -> str:
    """Makes a file name that is not valid UTF-8 safe to store and print."""
    return path.encode(errors="replace").decode()
