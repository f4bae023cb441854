"""Applies each format's signature to a file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from labelengine.errors import LabelEngineError
from labelengine.formats.base import Format, ImageFormat, LabelOptions, MaskFormat, Signature
from labelengine.formats.probe import FileProbe
from labelengine.formats.registry import get_format, list_format_names
from labelengine.imaging.suffixes import get_suffix
from labelengine.manifest import LabelSpec


@dataclass(frozen=True)
class DetectedFormat:
    """A format, and the label options that it needs for some files."""

    name: str
    options: LabelOptions

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def reader(self) -> Format:
        return get_format(self.name)

    @property
    def is_per_image(self) -> bool:
        return isinstance(self.reader, ImageFormat)

    def to_spec(self) -> LabelSpec:
        return LabelSpec.model_validate({"format": self.name, "path": "*", **self.options})


class FormatDetector:
    def __init__(self, forced_name: str | None) -> None:
        self.forced_format = DetectedFormat(forced_name, {}) if forced_name else None
        self._signatures: dict[Signature, str] = {}  # an alias has the signature of its format
        for name in [forced_name] if forced_name else list_format_names():
            # A plugin that does not load is reported when a manifest names it.
            with suppress(LabelEngineError):
                reader = get_format(name)
                if not isinstance(reader, MaskFormat) and reader.signature:
                    self._signatures.setdefault(reader.signature, name)
        self.suffixes = {suffix for each in self._signatures for suffix in each.suffixes}

    def detect_formats(self, probe: FileProbe) -> list[DetectedFormat]:
        """The likeliest first. Raises BadFileError for a file that is too large or corrupt."""
        formats = list(self._apply_signatures(probe))
        return formats or ([self.forced_format] if self.forced_format else [])

    def _apply_signatures(self, probe: FileProbe) -> Iterator[DetectedFormat]:
        for signature, name in self._signatures.items():
            if get_suffix(probe.file.name) in signature.suffixes:
                yield from (DetectedFormat(name, options) for options in signature.detect(probe))
