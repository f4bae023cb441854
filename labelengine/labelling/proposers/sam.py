"""The two class-agnostic proposers that prompt SAM with points."""

from collections.abc import Sequence

from PIL import Image

from labelengine.labelling.proposals import Proposal
from labelengine.models.architecture import get_model_type
from labelengine.models.hub import ModelFiles
from labelengine.settings import Settings
from labelengine.storage import compute_digest

VERSION = 2
_MAX_CACHED_PROPOSALS = 4000  # the upper bound of `proposals.count`


class _SamProposer:
    _unused_setting: str

    def __init__(self, files: ModelFiles, settings: Settings) -> None:
        self.model_id, self._files, self._settings = files.id, files, settings.proposals

    def get_cache_key(self, prompts: Sequence[str]) -> str:
        values = self._settings.model_dump(exclude={"count", self._unused_setting})
        return compute_digest("propose", VERSION, self._files.identity, values)


class SeededProposer(_SamProposer):
    _unused_setting = "grid"

    @staticmethod
    def supports_model(files: ModelFiles) -> bool:
        return get_model_type(files) in ("sam", "sam2", "sam2_video")

    def propose_boxes(
        self, images: Sequence[Image.Image], prompts: Sequence[str]
    ) -> list[list[Proposal]]:
        from labelengine.labelling.proposers.seeded import propose_from_seeds

        arguments = self._files, self._settings, _MAX_CACHED_PROPOSALS
        return [propose_from_seeds(image, *arguments) for image in images]


class GridProposer(_SamProposer):
    _unused_setting = "seeds_per_megapixel"

    @staticmethod
    def supports_model(files: ModelFiles) -> bool:
        return get_model_type(files) in ("sam", "checkpoint")

    def propose_boxes(
        self, images: Sequence[Image.Image], prompts: Sequence[str]
    ) -> list[list[Proposal]]:
        from labelengine.labelling.proposers.grid import propose_from_grid

        arguments = self._files, self._settings, _MAX_CACHED_PROPOSALS
        return [propose_from_grid(image, *arguments) for image in images]
