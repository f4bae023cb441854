"""The installed command, from a source to detections. CI also runs this on Python 3.15."""

import importlib.util
import json

from tests.support.builds import make_source, read_index_json


def test_build_train_and_detect(cli, tmp_path):
    corpus, run = tmp_path / "corpus", tmp_path / "run"
    cli("build", make_source(tmp_path, "a", 4), "--out", corpus, "--set=captions.count=0")
    assert read_index_json(corpus)["counts"]["labels"] == {"car": 4, "person": 4}

    settings = "--set=steps=1", "--set=image_size=64", "--set=batch_size=2"
    cli("train", corpus, "--model=cage-s", "--out", run, *settings)
    image = tmp_path / "a/images/000.jpg"
    output = cli(
        "detect",
        run,
        image,
        "--prompts=car",
        "--threshold=0",
        "--json",
        "--out",
        tmp_path / "detections",
    ).stdout
    assert "car" in json.dumps(json.loads(output))

    if importlib.util.find_spec("onnxruntime") is None:
        assert "Python 3.14" in cli("export-model", run, status=1).stderr
