from importlib.metadata import EntryPoint

import pytest

from labelengine.core.records import ImageReference
from labelengine.errors import LabelEngineError
from labelengine.labelling.proposals import Proposal
from labelengine.labelling.proposers import create_proposers, get_proposals, registry
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from tests.support.builds import make_image


class FullImageProposer:
    call_count = 0

    def __init__(self, files, settings):
        self.model_id = files.id

    @staticmethod
    def supports_model(files):
        return files.path.suffix == ".weights"

    def get_cache_key(self, prompts):
        return "full image"

    def propose_boxes(self, images, prompts):
        self.call_count += 1
        return [[Proposal((0, 0, *image.size), 1.0)] for image in images]


@pytest.fixture
def plugin(monkeypatch):
    point = EntryPoint("full", f"{__name__}:FullImageProposer", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [point])
    monkeypatch.setattr(registry, "_find_entry_points", registry._find_entry_points.__wrapped__)


def test_a_registered_proposer_is_loaded_and_cached(plugin, tmp_path):
    (tmp_path / "a.weights").touch()
    make_image(0).save(tmp_path / "0.png")
    settings = Settings(
        models={"proposer": str(tmp_path / "a.weights")}, proposals={"method": "full"}
    )
    proposer, context = create_proposers(settings)[0], StageContext(tmp_path, tmp_path, settings)
    for _ in range(2):
        proposals = get_proposals(proposer, ImageReference("0.png", "0"), context)
        assert proposals == [Proposal((0, 0, 160, 120), 1.0)]
    assert (proposer.model_id, proposer.call_count) == ("a.weights", 1)


def test_an_unknown_method_lists_the_registered_ones(plugin):
    with pytest.raises(LabelEngineError, match="'seed' is not one of full, "):
        create_proposers(Settings(proposals={"method": "seed"}))


def test_a_detector_is_loaded_by_the_proposer_that_supports_it(plugin, tmp_path):
    (tmp_path / "a.weights").touch()
    models = {
        "proposer": "none",
        "detector": [str(tmp_path / "a.weights"), "facebook/detr-resnet-50"],
    }
    proposers = create_proposers(Settings(models=models))
    assert [type(p).__name__ for p in proposers] == ["FullImageProposer", "DetectorProposer"]
    assert create_proposers(Settings(models={"proposer": "none", "detector": "None"})) == []
    with pytest.raises(LabelEngineError, match=r"models\.detector: .*tiny is not a detector"):
        create_proposers(Settings(models={"detector": "facebook/sam2.1-hiera-tiny"}))
