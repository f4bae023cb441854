"""The `labels` block of a manifest: where the label files are and how to read them."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints

from labelengine.manifest.patterns import Patterns
from labelengine.settings.base import Section

Column = Literal[
    "x", "y", "w", "h", "x0", "y0", "x1", "y1", "cx", "cy", "class", "score", "frame", "image", "_"
]


def _validate_regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return text


Regex = Annotated[str, StringConstraints(max_length=1000), AfterValidator(_validate_regex)]


class LabelSpec(Section):
    format: Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)] = Field(
        description="A built-in format, or one that another package registers"
    )
    path: Patterns = Field(min_length=1, description="The label files; the first match wins")
    images: Patterns = Field((), description="Restricts the images that it labels")
    ignore_path: Patterns = Field((), description="Tables in which every row is an ignore region")
    columns: tuple[Column, ...] = Field((), description="Column order of a text or CSV format")
    origin: Literal[0, 1] = Field(0, description="1: one-based pixels, far corner inclusive")
    difficult: Literal["ignore", "keep"] = Field(
        "ignore", description="Policy for difficult objects"
    )
    complete: bool = Field(True, description="False overrides the manifest's `complete`")
    single_class: str | None = Field(None, description="The class of every box")
    class_pattern: Regex | None = Field(None, description="Selects part of a class name")
    class_offset: int = Field(0, description="Added to the category ids of COCO annotations")
    frame_offset: int | None = Field(None, description="Image number minus track frame number")
    parts: dict[str, tuple[int, ...]] = Field({}, description="First frames of a split track")
    min_px: int = Field(10, ge=0, description="A mask component with fewer pixels is dropped")
    min_score: float = Field(0.5, ge=0, le=1, description="A lower-scored prediction is dropped")
    options: dict[str, Any] = Field({}, description="Passed to the format's reader")
