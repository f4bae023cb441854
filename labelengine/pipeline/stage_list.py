"""The stages of a build, in order. Registering a stage takes one line here."""

from labelengine.settings import Settings
from labelengine.stages.base import BaseStage, Stage
from labelengine.stages.caption import CaptionStage
from labelengine.stages.classify import ClassifyStage
from labelengine.stages.deduplicate import DeduplicateStage
from labelengine.stages.holdout import HoldoutStage
from labelengine.stages.propose import ProposeStage
from labelengine.stages.read import ReadStage
from labelengine.stages.recover import RecoverStage
from labelengine.stages.replacement import ReplacementCheckStage
from labelengine.stages.rewrite import RewriteStage
from labelengine.stages.split import SplitStage
from labelengine.stages.vocabulary import VocabularyStage
from labelengine.stages.write import WriteStage

STAGES: list[type[BaseStage]] = [
    ReadStage,
    RecoverStage,
    ReplacementCheckStage,
    HoldoutStage,
    DeduplicateStage,
    SplitStage,
    ProposeStage,
    ClassifyStage,
    VocabularyStage,
    WriteStage,
    RewriteStage,
    CaptionStage,
]


def list_stage_names() -> list[str]:
    """Returns the values of `--until`. Consecutive stages can share a name."""
    return list(dict.fromkeys(stage.name for stage in STAGES))


def create_stages(settings: Settings) -> list[Stage]:
    return [stage(settings) for stage in STAGES]
