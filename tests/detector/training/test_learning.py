"""Each family overfits four real images, through the command line, from shards that `build` wrote.

RT-OVAD is a narrow one here. docs/training.md has the commands for the full model.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from detector import Detector
from labelengine import Corpus
from tests.detector.corpora import TINY_RT_OVAD

EXAMPLES = Path(__file__).parents[3] / "examples" / "training"
CAGE = {"model": "cage-s", "steps": 60}
RT_OVAD = TINY_RT_OVAD | {"steps": 120, "optimiser": {"lr": 0.002, "backbone_lr": 1}}


@pytest.fixture(scope="module")
def four_image_corpus(build, data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("four") / "corpus"
    build([EXAMPLES / "sources" / "au-air-four.yaml"], directory, data_root=data)
    return directory


@pytest.fixture(scope="module", params=[CAGE, RT_OVAD], ids=["cage-s", "rt-ovad"])
def run(request, four_image_corpus, cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    changes = [f"--set={key}={json.dumps(value)}" for key, value in request.param.items()]
    config = "--config", EXAMPLES / "overfit.yaml", "--set", "image_size=128"
    cli("train", four_image_corpus, "--out", out, *config, *changes, env={"OMP_NUM_THREADS": "1"})
    return out


def detect_corpus(run, four_image_corpus, prompts):
    """Boxes and scores in the order of the images and the scores, and their labels."""
    rows, detector = Corpus(four_image_corpus), Detector(run, prompts)
    detections = [detector.detect(rows.image(row), threshold=0.4) for row in rows]
    labels = [prompts[number] for item in detections for number in item.classes]
    return np.vstack([np.column_stack([item.boxes, item.scores]) for item in detections]), labels


def test_it_overfits(run, four_image_corpus, cli):
    report = json.loads(cli("eval", run, "--on", four_image_corpus, "--json").stdout)
    assert len(report["classes"]) == 5
    assert report["ap50"] > 0.9


def test_labels_follow_the_names_and_not_their_positions(run, four_image_corpus):
    names = ["bus", "car", "person", "truck", "van"]
    values, labels = detect_corpus(run, four_image_corpus, names)
    assert {"car", "van"} <= set(labels)

    reordered_values, reordered = detect_corpus(run, four_image_corpus, names[::-1])
    assert reordered == labels
    np.testing.assert_allclose(reordered_values, values, rtol=1e-3, atol=1e-2)

    swapped_names = ["bus", "van", "person", "truck", "car"]
    _, swapped = detect_corpus(run, four_image_corpus, swapped_names)
    exchanged = {1: 4, 4: 1}
    positions = [names.index(label) for label in labels]
    assert [swapped_names.index(name) for name in swapped] == [
        exchanged.get(position, position) for position in positions
    ]
