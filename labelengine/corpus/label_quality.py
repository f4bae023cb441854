"""The measured quality of a source's model labels, as stored in corpus.json."""

from collections.abc import Sequence

from msgspec import Struct


class LabelQuality(Struct, frozen=True):
    """One class. Precision and recall are cross-validated on human-labelled images."""

    label: str
    is_calibrated: bool = False  # False: the default threshold, and no measurement
    threshold: float | None = None  # None if calibrated: no threshold reaches the target precision
    precision: float | None = None
    recall: float | None = None
    label_count: int = 0
    object_count: int = 0
    image_count: int = 0


def describe_label_quality(classes: Sequence[LabelQuality]) -> list[str]:
    """Plain-text lines for the build summary, the card and the report."""
    lines = []
    for item in (item for item in classes if item.is_calibrated):
        sample = f"{item.object_count:,} objects in {item.image_count:,} human-labelled images"
        if item.threshold is None:
            result = "below the target precision, so not used as a label"
        elif item.precision is None:
            result = f"fitted threshold {item.threshold:.2f}, too few labels to measure"
        else:
            result = (
                f"fitted threshold {item.threshold:.2f}, precision {item.precision:.2f} of "
                f"{item.label_count:,} labels, recall {item.recall or 0:.2f}"
            )
        lines.append(f"{item.label}: {result} ({sample})")
    if unmeasured := [item.label for item in classes if not item.is_calibrated]:
        lines.append(f"Default threshold, precision not measured: {', '.join(unmeasured)}")
    return lines
