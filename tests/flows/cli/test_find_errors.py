import json

import numpy as np
import pytest
from msgspec.structs import replace

from flows.cli.commands.find_errors import command
from labelengine.core.records import Instance
from labelengine.corrections.suspects import load_suspects
from labelengine.errors import LabelEngineError
from tests.detector.runtimes import BlobRuntime
from tests.support.corpora import make_rows, make_sample, write_corpus


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    """Detects the red rectangles of `make_rows` as cars."""
    monkeypatch.setenv("LABELENGINE_CACHE", str(tmp_path / "cache"))
    runtime = BlobRuntime()
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    monkeypatch.setattr("detector.inference.runtimes.open_runtime", lambda run: runtime)
    return runtime


def test_errors_are_printed_saved_for_the_web_app_and_not_predicted_twice(
    tmp_path, runtime, capsys
):
    rows = []
    for number, ys in enumerate(np.random.default_rng(0).integers(0, 120, (30, 4)).tolist()):
        boxes = [(70 * n + 5, y, 70 * n + 45, y + 30) for n, y in enumerate(ys)]
        objects = [Instance(n, box, label="car") for n, box in enumerate(boxes)]
        sample = replace(make_sample(f"{number}.png", objects), complete_for=["car"])
        rows += make_rows(sample, image_format="PNG")
    deleted = rows[3].objects.pop()
    rows[4].objects.append(Instance(9, (100, 165, 140, 195), label="car"))
    rows[5].objects.append(Instance(9, (100, 165, 140, 195), label="zebra"))
    corpus = write_corpus(tmp_path / "corpus", rows)

    command(str(corpus), run=tmp_path, limit=2, as_json=True)
    output = capsys.readouterr()
    missing, spurious = sorted(json.loads(output.out), key=lambda item: item["image_id"])
    assert (missing["image_id"], missing["kind"]) == ("farm/3.png", "missing")
    assert missing["bbox"] == pytest.approx(deleted.bbox, abs=3)
    assert (spurious["kind"], spurious["bbox"]) == ("spurious", [100, 165, 140, 195])
    assert "not trained on them: zebra" in output.err
    assert "detects 99% of the 120 checked boxes" in output.err
    assert {item.parent_id for item in load_suspects(corpus)[:2]} == {"farm/3.png", "farm/4.png"}

    call_count = len(runtime.batch_sizes)
    command(str(corpus), run=tmp_path)
    assert "farm/4.png  100,165,140,195  car" in capsys.readouterr().out
    assert len(runtime.batch_sizes) == call_count > 0
    with pytest.raises(LabelEngineError, match="no boxes to check"):
        command(str(corpus), run=tmp_path, split=("val",))
