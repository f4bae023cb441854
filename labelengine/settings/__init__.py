"""The settings of a build. `--set KEY=VALUE` and a recipe's `settings` override them."""

from pydantic import Field

from labelengine.settings.base import Section
from labelengine.settings.data import (
    DedupSettings,
    HoldoutSettings,
    LicenseSettings,
    ShardSettings,
    SplitSettings,
    TileSettings,
    VideoSettings,
)
from labelengine.settings.labelling import (
    LabellingSettings,
    NamingSettings,
    ProposalSettings,
    RelabelSettings,
)
from labelengine.settings.language import CaptionSettings, EndpointSettings, VocabularySettings
from labelengine.settings.metadata import MetadataSettings
from labelengine.settings.models import ModelSettings


class Settings(Section):
    models: ModelSettings = Field(default_factory=ModelSettings)
    endpoint: EndpointSettings = Field(default_factory=EndpointSettings)
    video: VideoSettings = Field(default_factory=VideoSettings)
    dedup: DedupSettings = Field(default_factory=DedupSettings)
    holdout: HoldoutSettings = Field(default_factory=HoldoutSettings)
    licenses: LicenseSettings = Field(default_factory=LicenseSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    proposals: ProposalSettings = Field(default_factory=ProposalSettings)
    naming: NamingSettings = Field(default_factory=NamingSettings)
    labelling: LabellingSettings = Field(default_factory=LabellingSettings)
    relabel: RelabelSettings = Field(default_factory=RelabelSettings)
    vocabulary: VocabularySettings = Field(default_factory=VocabularySettings)
    tiles: TileSettings = Field(default_factory=TileSettings)
    metadata: MetadataSettings = Field(default_factory=MetadataSettings)
    shards: ShardSettings = Field(default_factory=ShardSettings)
    captions: CaptionSettings = Field(default_factory=CaptionSettings)
