"""Settings of the stages without labelling: sampling, deduplication, splits, tiles and shards."""

from pydantic import Field

from labelengine.settings.base import Section


class VideoSettings(Section):
    fps: float = Field(1.0, gt=0, description="Frames sampled per second of video")


class DedupSettings(Section):
    enabled: bool = Field(True, description="If false, redundant frames and exact copies are kept")
    threshold: float = Field(
        0.9,
        gt=0,
        le=1,
        description="Minimum cosine similarity of a redundant frame to the kept frame",
    )


class HoldoutSettings(Section):
    max_bits: int = Field(
        32,
        ge=0,
        le=96,
        description="Maximum Hamming distance of a near copy's 256-bit perceptual hash",
    )


class LicenseSettings(Section):
    commercial_only: bool = Field(
        False, description="Keep only the sources whose terms allow commercial use"
    )


class SplitSettings(Section):
    val_share: float = Field(
        0.0, ge=0, lt=1, description="Fraction of human-labelled `train` images moved to `val`"
    )


class TileSettings(Section):
    enabled: bool = Field(True, description="Split large images into tiles")
    size: int = Field(1024, ge=64, description="Tile width and height in pixels")
    above: int | None = Field(
        None, ge=64, description="Tile images with a longer edge than this; default: 2 x `size`"
    )
    overlap: float = Field(
        0.2, ge=0, le=0.9, description="Minimum overlap, as a fraction of `size`"
    )
    min_visible: float = Field(
        0.5, gt=0, le=1, description="A clipped object with a smaller visible fraction is `ignore`"
    )
    empty_share: float = Field(0.1, ge=0, le=1, description="Fraction of empty tiles that is kept")


class ShardSettings(Section):
    megabytes: float = Field(256, gt=0, le=1024, description="Target size of a shard")
    jpeg_quality: int = Field(95, ge=1, le=100, description="For images that must be re-encoded")
