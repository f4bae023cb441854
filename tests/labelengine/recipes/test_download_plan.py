import json

import pytest

from labelengine.recipes.download_plan import estimate_download
from labelengine.recipes.source_status import resolve_manifests
from tests.support.source_trees import make_manifest


def test_totals_use_published_sizes_and_else_the_image_count(tmp_path):
    direct = {"files": [{"url": "https://example.org/a.zip"}], "size_gb": 4}
    estimate = estimate_download(
        [
            make_manifest(tmp_path / "a", name="a", download=direct),
            make_manifest(tmp_path / "a", name="same-files", download=direct),
            make_manifest(tmp_path / "b", name="b", official_images=1000, image_size=[1000, 1000]),
            make_manifest(tmp_path / "c", name="c"),
        ]
    )
    assert (estimate.download_bytes, estimate.disk_bytes) == (4.4e9, 8.4e9)
    assert estimate.seconds == pytest.approx(352)
    assert (estimate.manual_sources, estimate.estimated_sources) == (["b", "c"], ["b"])
    assert estimate.unknown_sources == ["c"]


def test_every_source_of_uavde_has_a_size(tmp_path):
    estimate = estimate_download(resolve_manifests(["uavde"], tmp_path))
    assert estimate.unknown_sources == []
    assert "carpk" in estimate.manual_sources and "visdrone" not in estimate.manual_sources


def test_the_plan_is_printed_without_any_data_and_writes_nothing(cli, tmp_path):
    options = "visdrone", "carpk", "--data-root", tmp_path
    for output in (cli("sources", *options).stdout, cli("fetch", "--dry-run", *options).stdout):
        assert "Download: 3.8 GB, about 5 min at 100 Mbit/s. Disk: 5.8 GB" in output
        assert "Manual step (1): carpk." in output
    statuses = json.loads(cli("sources", "--json", *options).stdout)
    assert [status["download_bytes"] for status in statuses] == [1.8e9, 2e9]
    assert not list(tmp_path.iterdir())
