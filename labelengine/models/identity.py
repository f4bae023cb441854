"""The id and revision of the model that currently fills a role."""

from labelengine.models.hub import locate_model
from labelengine.models.vlm import get_vlm_identity
from labelengine.settings import Settings
from labelengine.settings.models import NO_MODEL


def get_model_identity(settings: Settings, role: str) -> tuple[str, str]:
    """`role` is a key of `ModelSettings.get_names_by_role`. An unfilled role has no revision."""
    if settings.endpoint.url and role in ("namer", "captioner"):
        return get_vlm_identity(settings, "namer" if role == "namer" else "captioner")[:2]
    name = settings.models.get_names_by_role().get(role)
    return locate_model(name).identity if name else (NO_MODEL, "")
