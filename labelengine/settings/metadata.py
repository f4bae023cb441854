"""Settings for the metadata that a corpus keeps from its images."""

from pydantic import Field

from labelengine.settings.base import Section


class MetadataSettings(Section):
    keep_location: bool = Field(
        False,
        description="Keep GPS tags in image bytes and exports, and fill `latitude` and `longitude`",
    )
