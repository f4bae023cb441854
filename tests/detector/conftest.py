import json
import sys
import warnings

import pytest
import torch
from safetensors.torch import save_file

from flows.cli.app import main
from tests.detector.corpora import make_random_rows, make_row, write_corpus
from tests.detector.runtimes import BlobRuntime


@pytest.fixture(scope="session")
def small_encoder(tmp_path_factory):
    """A directory with a random OpenCLIP text tower, whose vectors are 64 wide."""
    from open_clip.transformer import TextTransformer

    directory = tmp_path_factory.mktemp("encoder", numbered=False)
    sizes = {"width": 32, "heads": 2, "layers": 1}
    torch.manual_seed(0)
    weights = TextTransformer(**sizes, output_dim=64).state_dict()
    save_file(weights, directory / "open_clip_model.safetensors")
    config = {"model_cfg": {"embed_dim": 64, "text_cfg": sizes}}
    (directory / "open_clip_config.json").write_text(json.dumps(config))
    return str(directory)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Two sources, an empty image, and a `val` split."""
    rows = [
        *make_random_rows(5, ["car", "person"]),
        *make_random_rows(2, ["boat"], seed=1, source="b"),
        *make_random_rows(2, ["car"], seed=2, split="val"),
        make_row("empty.png", [], complete_for=["car"]),
    ]
    return write_corpus(tmp_path_factory.mktemp("corpus"), rows)


@pytest.fixture(scope="session")
def quick_settings(small_encoder):
    return {"text_encoder": small_encoder, "steps": 2, "image_size": 64, "batch_size": 2}


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """The command line in this process, which avoids importing torch for each call."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["labelengine", *map(str, arguments)])
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
                main()
            exit_status = 0
        except SystemExit as stop:
            exit_status = stop.code
        output = capsys.readouterr()
        assert exit_status == status, output
        return output

    return run


@pytest.fixture
def blob_runtime(monkeypatch):
    """Replaces every run's runtime with `BlobRuntime`."""
    runtime = BlobRuntime()
    for module in ("inference.predictor", "scoring.evaluate"):
        monkeypatch.setattr(f"detector.{module}.open_runtime", lambda run: runtime)
    return runtime
