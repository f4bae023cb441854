"""The `Proposer` interface, and the cache of its output."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Raw
from PIL import Image

from labelengine.core.records import ImageReference
from labelengine.labelling.proposals import Proposal
from labelengine.models.hub import ModelFiles
from labelengine.settings import Settings
from labelengine.sources.context import StageContext


class Proposer(Protocol):
    """Only `propose_boxes` may import torch: the other methods also run while planning.

    A detector may also define:
    - `is_general_purpose = True`: its classes are limited to the vocabulary, and the classifier
      verifies its boxes.
    - `logit_transform = (slope, intercept)`: maps the logit of its score to that of a probability.
    - `is_training_image(sha256, phash) -> bool`: calibration skips these images.
    """

    model_id: str  # written to `box_by`

    def __init__(self, files: ModelFiles, settings: Settings) -> None: ...

    @staticmethod
    def supports_model(files: ModelFiles) -> bool: ...

    def get_cache_key(self, prompts: Sequence[str]) -> str:
        """A digest of everything besides the image that determines the proposals."""

    def propose_boxes(
        self, images: Sequence[Image.Image], prompts: Sequence[str]
    ) -> list[list[Proposal]]:
        """Each image's proposals in its pixels, by descending score. `prompts` may be empty."""


def get_proposals(
    proposer: Proposer, image: ImageReference, context: StageContext, prompts: Sequence[str] = ()
) -> list[Proposal]:
    """The model runs only on a cache miss."""
    [proposals] = context.inference_cache.get_or_compute(
        proposer.get_cache_key(prompts),
        image.key,
        ["boxes"],
        lambda _: proposer.propose_boxes([context.load_image(image)], prompts),
        list[Proposal],
    )
    return proposals


def has_proposals(
    proposer: Proposer, image: ImageReference, context: StageContext, prompts: Sequence[str] = ()
) -> bool:
    return bool(context.inference_cache.load(proposer.get_cache_key(prompts), image.key, Raw))
