import shutil

import pytest

from labelengine.errors import LabelEngineError
from tests.support.builds import make_image, make_source, write_yaml


def index_lines(result):
    return {(line.stage, line.source): line for line in result.estimate.lines}


def sum_shard_bytes(result):
    return sum(shard.bytes for shard in result.index.shards)


def test_the_size_of_tiles_is_estimated_before_and_after_reading(tmp_path, build):
    source, corpus = make_source(tmp_path, "a", 4, (1500, 1000)), tmp_path / "corpus"
    settings = {"tiles.size": 400, "tiles.empty_share": 1}
    before = build(source, corpus, settings, dry_run=True).estimate.disk
    build(source, corpus, until="read")
    after = build(source, corpus, settings, dry_run=True).estimate.disk
    written = sum_shard_bytes(build(source, corpus, settings))
    assert written > 2 * sum(path.stat().st_size for path in tmp_path.glob("a/images/*"))
    assert [before, after] == pytest.approx([written, written], rel=0.25)


def test_requests_count_vague_boxes_and_distribute_the_captions(tmp_path, build):
    vague = make_source(tmp_path, "a", 30, classes=[{"name": "vehicle", "vague": True}, "person"])
    sources = [vague, make_source(tmp_path, "b", 10)]
    settings = {"captions.count": 8, "models.captioner": "HuggingFaceTB/SmolVLM-256M-Instruct"}
    result = build(sources, tmp_path / "corpus", settings, dry_run=True)
    requests = {key: line.requests for key, line in index_lines(result).items() if line.requests}
    assert requests == {("label", "a"): 30, ("caption", "a"): 6, ("caption", "b"): 2}


def test_what_follows_a_pending_stage_is_an_upper_bound(tmp_path, build):
    source = make_source(tmp_path, "a", kind="fop", sequence=r"(?P<sequence>0)(?P<frame>\d\d)")
    build(source, tmp_path / "corpus", until="read")
    lines = index_lines(build(source, tmp_path / "corpus", dry_run=True))
    assert {stage: line.exact for (stage, _), line in lines.items()} == {
        "dedup": True,
        "write": False,
    }


def test_the_paper_models_are_estimated_for_a_gpu(tmp_path, build, monkeypatch):
    monkeypatch.setattr("labelengine.execution.factory.list_gpus", list)
    (tmp_path / "unlabelled").mkdir()
    make_image("unlabelled").save(tmp_path / "unlabelled/0.jpg")
    (tmp_path / "unlabelled/broken.mp4").write_text("no video")
    unlabelled = write_yaml(tmp_path / "unlabelled.yaml", {"name": "unlabelled"})
    result = build(unlabelled, tmp_path / "corpus", models="paper", workers=4, dry_run=True)
    assert result.estimate.hardware == "4 cores and 1 GPU"
    assert index_lines(result)["propose", "unlabelled"].images == 1


def test_a_disk_that_is_too_small_is_reported(tmp_path, build, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = build(make_source(tmp_path, "a"), tmp_path / "corpus", dry_run=True)
    assert "may be too small" in result.notes[-1]


def test_the_rebuild_is_planned_before_any_data_is_there(tmp_path, build):
    estimate = build("uavde", tmp_path / "corpus", data_root=tmp_path, dry_run=True).estimate
    lines = {(line.stage, line.source): line.images for line in estimate.lines}
    assert lines["read", "uav123"] == lines["dedup", "uav123"] == 113_476
    assert lines["write", "uav123"] == 2091 and lines["propose", "floodnet"] == 2343
    assert ("propose", "carpk") not in lines and ("write", "simd") not in lines
    assert "simd" in estimate.download.manual_sources and estimate.download.download_bytes > 1e11
    assert estimate.disk > 1e10 and estimate.seconds > 3600 and not list(tmp_path.iterdir())


def test_a_missing_source_without_a_download_is_an_error(tmp_path, build):
    with pytest.raises(LabelEngineError, match="Missing sources"):
        build(write_yaml(tmp_path / "a.yaml", {"name": "a"}), tmp_path / "corpus", dry_run=True)
