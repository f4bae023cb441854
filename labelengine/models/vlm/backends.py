"""Selects the backend. torch is imported only when a local model is loaded."""

import functools
from typing import TYPE_CHECKING

from labelengine.models.hub import ModelFiles, locate_model
from labelengine.models.vlm.base import Vlm
from labelengine.models.vlm.classification import CLASSIFICATION_PROMPT
from labelengine.settings import Settings
from labelengine.settings.language import EndpointSettings
from labelengine.settings.models import Role
from labelengine.storage import compute_digest

if TYPE_CHECKING:
    from labelengine.models.vlm.connection import Connection
    from labelengine.models.vlm.endpoint import EndpointVlm

# Versions of each backend's image sizing, decoding and probabilities.
_LOCAL_VERSION, _THINKING_VERSION, _ENDPOINT_VERSION = 3, 4, 4


def get_vlm_id(settings: Settings, role: Role) -> str:
    """The model name that the corpus records."""
    return get_vlm_identity(settings, role)[0]


def get_vlm_identity(settings: Settings, role: Role) -> tuple[str, str, str]:
    """The model's id, revision and prompt digest, for cache keys. It never contains the URL."""
    prompt = CLASSIFICATION_PROMPT if role == "namer" else None
    if settings.endpoint.url:
        vlm = _connect_endpoint(settings, role)
        return vlm.id, vlm.revision, compute_digest(_ENDPOINT_VERSION, prompt)
    files = locate_model(settings.models.get_model_name(role))
    version = _THINKING_VERSION if _has_thinking_mode(files) else _LOCAL_VERSION
    return *files.identity, compute_digest(version, prompt)


def load_vlm(settings: Settings, role: Role) -> Vlm:
    """A local model is loaded once per process, and shared by the roles that name it."""
    if settings.endpoint.url:
        return _connect_endpoint(settings, role)
    from labelengine.models.vlm.local import load_local_vlm

    return load_local_vlm(locate_model(settings.models.get_model_name(role)))


def check_endpoint(settings: Settings) -> None:
    """Raises `LabelEngineError` if the endpoint, if any, lacks the model or a required feature."""
    if settings.endpoint.url:
        vlms = _connect_endpoint(settings, "namer"), _connect_endpoint(settings, "captioner")
        for vlm in {vlm.id: vlm for vlm in vlms}.values():
            vlm.check_features()


def _has_thinking_mode(files: ModelFiles) -> bool:
    return any(b"think" in file.read_bytes() for file in files.path.glob("chat_template.*"))


def _connect_endpoint(settings: Settings, role: Role) -> "EndpointVlm":
    """Not memoized: the server can be restarted with another model."""
    from labelengine.models.vlm.endpoint import EndpointVlm

    return EndpointVlm(_get_connection(settings.endpoint), settings.models.get_model_name(role))


@functools.cache
def _get_connection(settings: EndpointSettings) -> "Connection":
    from labelengine.models.vlm.connection import Connection

    return Connection(settings)
