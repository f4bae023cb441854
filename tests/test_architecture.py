"""Runs the extension examples of docs/architecture.md."""

import re
from importlib.metadata import EntryPoint
from pathlib import Path

from PIL import Image

from labelengine.labelling.proposers import registry
from labelengine.pipeline import stage_list
from labelengine.settings import Settings
from labelengine.stages.deduplicate import DeduplicateStage
from tests.support.builds import make_source, read_corpus_rows, read_image_drops

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()


def load_example(class_name):
    [code] = [b for b in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if class_name in b]
    namespace = {}
    exec(code, namespace)
    return namespace[class_name]


def test_a_stage_is_one_class_and_one_line(tmp_path, build, monkeypatch):
    stages = list(stage_list.STAGES)
    stages.insert(stages.index(DeduplicateStage) + 1, load_example("ExposureStage"))
    monkeypatch.setattr(stage_list, "STAGES", stages)
    source, corpus = make_source(tmp_path, "a", 3), tmp_path / "corpus"
    Image.new("RGB", (160, 120)).save(tmp_path / "a/images/001.jpg")

    assert build(source, corpus, until="exposure").worked == {"read": 3, "exposure": 3}
    assert build(source, corpus).worked == {"write": 2}
    assert read_image_drops(corpus) == {"a/images/001.jpg": ("underexposed", "")}
    assert len(read_corpus_rows(corpus)) == 2


def test_a_proposer_is_selected_by_its_entry_point(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "ContentProposer", load_example("ContentProposer"))
    entry_point = EntryPoint("content", f"{__name__}:ContentProposer", registry.ENTRY_POINT_GROUP)
    monkeypatch.setitem(registry._find_entry_points(), "content", entry_point)
    settings = Settings(proposals={"method": "content"}, models={"proposer": str(tmp_path)})
    [proposer] = [p for p in registry.create_proposers(settings) if p.model_id == tmp_path.name]
    image = Image.new("L", (32, 32))
    image.paste(255, (4, 6, 10, 20))
    assert proposer.propose_boxes([image], [])[0][0].box == (4, 6, 10, 20)
