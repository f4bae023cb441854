"""Generalises paths to a few short patterns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from labelengine.discovery.directory import ROLE_WORD, fold_case
from labelengine.discovery.splits import SHARD_NUMBER, SPLIT_WORD
from labelengine.manifest.patterns import compile_pattern

_WITH_ROLE = re.compile(
    rf"(?i)(?P<prefix>(?:{ROLE_WORD})[-_ .])(?P<a>.+)|(?P<b>.+?)(?P<suffix>[-_ .](?:{ROLE_WORD}))"
)
_ONLY_ROLE = re.compile(rf"(?i){ROLE_WORD}")


@dataclass(frozen=True)
class _Segment:
    """One component of a path. `value` is the part that may vary, and `field` captures it."""

    prefix: str = ""
    value: str = ""
    suffix: str = ""
    field: str | None = None

    @property
    def key(self) -> tuple[str, str | None, str, bool]:
        """Equal for segments that one pattern can match."""
        return fold_case(self.prefix), self.field, fold_case(self.suffix), bool(self.value)


def escape_pattern(text: str) -> str:
    return re.sub(r"[{}*?\\]|^\s|\s$|^~", "?", text)


def join_pattern(directory_pattern: str, name: str) -> str:
    return f"{directory_pattern}/{name}" if directory_pattern else name


def infer_patterns(paths: Iterable[str], avoid: Collection[str], capture_split: bool) -> list[str]:
    """Returns patterns that match `paths` and none of `avoid`."""
    groups = defaultdict(list)
    for path in dict.fromkeys(paths):
        segments = _parse_segments(path, capture_split)
        groups[tuple(segment.key for segment in segments)].append(segments)
    patterns = []
    for group in groups.values():
        pattern = _format_pattern(group)
        if any(compile_pattern(pattern).match(path) is not None for path in avoid):
            patterns += [_format_pattern([segments]) for segments in group]
        else:
            patterns.append(pattern)
    # A path's split is captured only if the pattern with {split} matches it first.
    return sorted(dict.fromkeys(patterns), key=lambda pattern: "{split" not in pattern)


def infer_paired_patterns(
    pairs: Iterable[tuple[str, str]], capture_split: bool, last_field: str = ""
) -> list[tuple[str, str]]:
    """Returns image and label patterns that capture the segments that both paths have.

    The innermost such segment is captured as `last_field`, if that is given. Without
    `capture_split`, only the label pattern captures {split}.
    """
    groups = defaultdict(list)
    for image_path, label_path in dict.fromkeys(pairs):
        images, labels = (
            _parse_segments(image_path, capture_split),
            _parse_segments(label_path, True),
        )
        _link_segments(images, labels, last_field)
        key = tuple(tuple(segment.key for segment in each) for each in (images, labels))
        groups[key].append((images, labels))
    return [
        (_format_pattern([pair[0] for pair in group]), _format_pattern([pair[1] for pair in group]))
        for group in groups.values()
    ]


def _parse_segments(path: str, capture_split: bool) -> list[_Segment]:
    segments = []
    for name in reversed(path.split("/") if path else []):
        if capture_split and (match := SPLIT_WORD.search(name)):
            suffix = SHARD_NUMBER.sub("-00000-of-00000", name[match.end() :])  # one key for all
            segments.append(_Segment(name[: match.start()], match[1], suffix, "split"))
            capture_split = False
        elif _ONLY_ROLE.fullmatch(name):
            segments.append(_Segment(name))
        elif match := _WITH_ROLE.fullmatch(name):
            value = match["a"] or match["b"]
            segments.append(_Segment(match["prefix"] or "", value, match["suffix"] or ""))
        else:
            segments.append(_Segment(value=name))
    return segments[::-1]


def _link_segments(images: list[_Segment], labels: list[_Segment], last_field: str) -> None:
    """Gives segments with equal values the same field, in place."""
    count = 0
    for image_index, image in reversed(list(enumerate(images))):
        candidates = list(enumerate(labels)) if image.value and not image.field else []
        for label_index, label in reversed(candidates):
            if label.field is None and fold_case(label.value) == fold_case(image.value):
                count += 1
                field = (last_field or "part") if count == 1 else f"part{count}"
                images[image_index] = replace(image, field=field)
                labels[label_index] = replace(label, field=field)
                break


def _format_pattern(group: Sequence[list[_Segment]]) -> str:
    parts = []
    for column in zip(*group, strict=True):
        first = column[0]
        values = sorted({segment.value.lower(): segment.value for segment in column}.values())
        if first.field == "split":
            middle = f"{{split:{','.join(values)}}}"
        elif first.field == "sequence" or (first.field and len(values) > 1):
            middle = f"{{{first.field}}}"
        else:
            middle = escape_pattern(first.value) if len(values) == 1 else "*"
        # The padding keeps spaces next to `middle`, which are not at the pattern's ends.
        prefix, suffix = (escape_pattern(f"x{s}x")[1:-1] for s in (first.prefix, first.suffix))
        parts.append(prefix + middle + SHARD_NUMBER.sub("-*", suffix))
    return "/".join(parts)
