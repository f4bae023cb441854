"""Settings of the proposer, the classifier and the renaming of vague classes."""

from pydantic import Field

from labelengine.settings.base import Section


class GridSettings(Section):
    """Passed to segment-anything's automatic mask generator."""

    points_per_side: int = Field(32, ge=1, le=128, description="Points along a side of the grid")
    min_iou: float = Field(0.86, ge=0, le=1, description="Minimum predicted IoU of a mask")
    min_stability: float = Field(0.92, ge=0, le=1, description="Minimum stability of a mask")
    crop_layers: int = Field(0, ge=0, le=3, description="Additional passes over smaller crops")
    crop_downscale: int = Field(
        2, ge=1, description="Each crop layer has this many times fewer points per side"
    )
    min_region_area: int = Field(
        0, ge=0, description="Holes and islands of a mask are removed below this many pixels"
    )
    largest: int | None = Field(None, ge=1, description="Keep only this many largest masks")


class ProposalSettings(Section):
    method: str = Field(
        "seeded", description="The proposer for `models.proposer`: `seeded`, or the paper's `grid`"
    )
    megapixels: float = Field(2.1, gt=0, le=64, description="SAM's input size for a typical photo")
    seeds_per_megapixel: int = Field(
        1200, ge=1, le=20_000, description="Point prompts of the `seeded` proposer"
    )
    count: int = Field(400, ge=1, le=4000, description="Maximum SAM proposals per image")
    grid: GridSettings = Field(default_factory=GridSettings)


class NamingSettings(Section):
    max_crops: int | None = Field(
        None,
        ge=1,
        description="Maximum boxes classified per image; default: 280, or 120 with a detector",
    )
    min_confidence: float = Field(
        0.6, gt=0, le=1, description="Confidence from which a box is labelled"
    )
    ignore_confidence: float = Field(
        0.3, gt=0, le=1, description="Confidence from which an unlabelled box is `ignore`"
    )

    def get_max_crops(self, has_detector: bool) -> int:
        """The lower default pays for the detector's time."""
        return self.max_crops or (120 if has_detector else 280)


class RelabelSettings(Section):
    enabled: bool = Field(True, description="Rename the classes that a manifest marks as vague")
    min_confidence: float = Field(
        0.8, gt=0, le=1, description="Below this confidence a vague class keeps its name"
    )


class LabellingSettings(Section):
    target_precision: float = Field(
        0.9, gt=0, lt=1, description="Precision that calibration fits each class's threshold to"
    )
    calibration_images: int | None = Field(
        None,
        ge=0,
        description="Human-labelled images to calibrate on; default: as many as the source has "
        "to label, up to 100, and none if that is under 10",
    )
    detector_megapixels: float = Field(
        2.8, gt=0, le=64, description="Size to which a typical photo is scaled before it is tiled"
    )
