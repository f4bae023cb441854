"""SmolVLM behind a real llama.cpp server on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model
from labelengine.models.vlm import VlmRequest, check_endpoint, classify_crops, load_vlm
from labelengine.models.vlm.connection import KEY_VARIABLE
from labelengine.settings import Settings

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    from tests.labelengine.models.vlm.gguf_conversion import convert_to_gguf

    directory = tmp_path_factory.mktemp("gguf")
    yield convert_to_gguf(locate_model("HuggingFaceTB/SmolVLM-256M-Instruct").path, directory)
    shutil.rmtree(directory)  # a gigabyte


@contextmanager
def run_llama_server(*options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    common_options = (
        f"--host 127.0.0.1 --port {port} -c 2048 -np 2 -t 1 -fa off --no-warmup --offline"
    )
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", *common_options.split(), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not is_ready(url):
                assert process.poll() is None
                time.sleep(0.1)
            yield Settings(models={"set": "paper"}, endpoint={"url": url, "backoff": 0})
        finally:
            process.kill()


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


def test_the_server_passes_the_check_and_sees_the_image(files, monkeypatch):
    colors = ("green", "blue")
    images = [Image.new("RGB", (224, 224), color) for color in colors]
    monkeypatch.setenv(KEY_VARIABLE, "open-sesame")
    with run_llama_server(
        "-m", files[0], "--mmproj", files[1], "--api-key", "open-sesame"
    ) as settings:
        check_endpoint(settings)
        vlm = load_vlm(settings, "namer")
        responses = [*vlm.generate([VlmRequest(i, "What color is it?") for i in images])]
    assert vlm.id == files[0].name
    assert vlm.revision != "served"
    for color, response in zip(colors, responses, strict=True):
        assert color in response.text.lower()
        assert 0 < response.probability < 1
    with pytest.raises(LabelEngineError, match="same command again"):
        classify_crops(vlm, images, None)


def test_a_server_without_a_projector_fails_the_check(files):
    with (
        run_llama_server("-m", files[0]) as settings,
        pytest.raises(LabelEngineError, match="image"),
    ):
        check_endpoint(settings)
