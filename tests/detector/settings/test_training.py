"""The shipped experiments, the documented settings and the text encoder."""

from collections import Counter
from pathlib import Path

import pytest
import torch

from detector.data.corpus import DatasetSummary
from detector.data.prompts import PromptSampler
from detector.scoring.novelty import NOVEL_CLASSES
from detector.settings.pretrained import CLIP_VIT_B32
from detector.settings.training import resolve_train_settings
from detector.text import _load_text_encoder, embed
from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model
from labelengine.recipes.targets import resolve_targets
from labelengine.settings.yaml_files import read_yaml
from labelengine.vocabulary import Vocabulary

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples" / "training"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_file_of_settings_is_valid(path):
    values = read_yaml(path)
    assert resolve_train_settings({"model": "cage-s"}, values).image_size == values["image_size"]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_corpus_names_known_sources(path, tmp_path):
    assert resolve_targets([path], tmp_path).sources


def test_the_zero_shot_run_excludes_the_papers_novel_classes_and_no_others(tmp_path):
    recipes = [EXAMPLES / "corpora" / name for name in ("dior-dota.yaml", "xview.yaml")]
    labels = {
        choice.manifest.name: Counter(item.name for item in choice.manifest.classes.values())
        for choice in resolve_targets(recipes, tmp_path).sources
    }
    settings = resolve_train_settings(read_yaml(EXAMPLES / "zero-shot.yaml"))
    summary = DatasetSummary(labels, set())
    prompt_sampler = PromptSampler(
        summary, Vocabulary.load_seed(), settings.prompts, settings.data.exclude
    )
    novel = {name for source in labels for name in NOVEL_CLASSES[source].split(", ")}
    assert set(prompt_sampler.excluded) == novel
    assert not novel & set(prompt_sampler.texts)


def test_text_vectors_equal_open_clip():
    import open_clip

    texts, directory = ["car", "a small red fishing boat"], locate_model(CLIP_VIT_B32).path
    model = open_clip.create_model(f"local-dir:{directory}").eval()
    with torch.no_grad():
        expected = model.encode_text(open_clip.tokenize(texts))
    torch.testing.assert_close(
        _load_text_encoder(locate_model(CLIP_VIT_B32))(texts), expected, atol=1e-4, rtol=1e-4
    )
    spellings = ["Car", "a small_red fishing-boat"]
    torch.testing.assert_close(embed(CLIP_VIT_B32, spellings), expected, atol=1e-4, rtol=1e-4)


def test_a_directory_without_a_text_encoder_is_refused(tmp_path):
    with pytest.raises(LabelEngineError, match="Set text_encoder to an OpenCLIP model"):
        embed(str(tmp_path), ["car"])


def test_a_damaged_cached_embedding_is_recomputed(small_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = embed(small_encoder, ["car"])
    [file] = (tmp_path / "labelengine/text_embeddings").glob("*/*")
    content = file.read_bytes()
    for damaged in (bytes(len(content)), content[:100], b""):
        file.write_bytes(damaged)
        assert torch.equal(embed(small_encoder, ["car"]), expected)
        assert file.read_bytes() == content
