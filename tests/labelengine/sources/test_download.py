import hashlib
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labelengine.errors import LabelEngineError
from labelengine.sources.download import download_file

CONTENT = random.Random(0).randbytes(5000)
SHA256 = {"sha256": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def url(server):
    server.files["a.zip"] = CONTENT
    return server.url("a.zip")


def interrupt_download(server, url, target):
    server.disconnect_offsets = [1000, 0, 0]
    with pytest.raises(LabelEngineError, match="the download resumes"):
        download_file(url, target, {})
    assert not target.exists()


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(disconnect_offsets=st.lists(st.integers(1, 900), max_size=5))
def test_dropped_connections_resume_at_the_last_byte(
    server, url, tmp_path_factory, disconnect_offsets
):
    directory = tmp_path_factory.mktemp("download")
    server.disconnect_offsets, server.start_offsets = list(disconnect_offsets), []
    download_file(url, directory / "a.zip", SHA256)
    assert [(file.name, file.read_bytes()) for file in directory.iterdir()] == [("a.zip", CONTENT)]
    assert server.start_offsets == [
        sum(disconnect_offsets[:index]) for index in range(len(disconnect_offsets) + 1)
    ]


def test_a_later_run_resumes(server, url, tmp_path):
    interrupt_download(server, url, tmp_path / "a.zip")
    download_file(url, tmp_path / "a.zip", {"md5": hashlib.md5(CONTENT).hexdigest().upper()})
    assert server.start_offsets[-1] == 1000
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


def test_a_changed_file_is_not_appended_to_the_partial_download(server, url, tmp_path):
    interrupt_download(server, url, tmp_path / "a.zip")
    server.files["a.zip"] = CONTENT[::-1]
    download_file(url, tmp_path / "a.zip", {})
    assert (tmp_path / "a.zip").read_bytes() == CONTENT[::-1]


def test_a_server_without_range_support_restarts_the_download(server, url, tmp_path):
    server.supports_ranges, server.disconnect_offsets = False, [1000]
    download_file(url, tmp_path / "a.zip", {})
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


def test_a_complete_partial_file_is_finalized(server, url, tmp_path):
    interrupt_download(server, url, tmp_path / "a.zip")
    (tmp_path / "a.zip.partial").write_bytes(CONTENT)
    download_file(url, tmp_path / "a.zip", SHA256)
    assert server.start_offsets[-1] == len(CONTENT)
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


def test_transient_status_codes_are_retried(server, url, tmp_path):
    server.statuses = [503, 429]
    download_file(url, tmp_path / "a.zip", SHA256)
    assert (tmp_path / "a.zip").exists()


def test_a_checksum_mismatch_deletes_the_download(url, tmp_path):
    with pytest.raises(LabelEngineError, match=r"sha256 checksum .* instead of 00"):
        download_file(url, tmp_path / "a.zip", {"sha256": "00"})
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_verified_and_not_replaced(server, url, tmp_path):
    (tmp_path / "a.zip").write_bytes(b"mine")
    with pytest.raises(LabelEngineError, match="Delete it"):
        download_file(url, tmp_path / "a.zip", SHA256)
    assert (tmp_path / "a.zip").read_bytes() == b"mine"
    assert server.start_offsets == []


def test_an_html_response_is_refused(server, url, tmp_path):
    server.content_type = "text/html; charset=utf-8"
    with pytest.raises(LabelEngineError, match="returns a web page"):
        download_file(url, tmp_path / "a.zip", {})
    assert not list(tmp_path.iterdir())


def test_status_404_is_reported(server, tmp_path):
    with pytest.raises(LabelEngineError, match=r"gone\.zip returns 404"):
        download_file(server.url("gone.zip"), tmp_path / "a.zip", {})
