"""The vision-language model, in this process or behind an endpoint."""

from labelengine.models.vlm.backends import check_endpoint, get_vlm_id, get_vlm_identity, load_vlm
from labelengine.models.vlm.base import Vlm, VlmRequest, VlmResponse, is_small_model
from labelengine.models.vlm.classification import classify_crops

__all__ = [
    "Vlm",
    "VlmRequest",
    "VlmResponse",
    "check_endpoint",
    "classify_crops",
    "get_vlm_id",
    "get_vlm_identity",
    "is_small_model",
    "load_vlm",
]
