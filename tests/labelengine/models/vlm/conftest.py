import pytest

from labelengine.imaging.decoding import load_image
from tests.support.mock_endpoint import serve_mock_endpoint


@pytest.fixture
def server():
    with serve_mock_endpoint() as server:
        yield server


@pytest.fixture(scope="session")
def boat(data):
    """A motorboat that tows a wakeboarder."""
    return load_image(data / "uav123-10fps/data_seq/UAV123_10fps/wakeboard7/000004.jpg")
