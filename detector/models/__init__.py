"""The networks: YOLO-World-v2, CAGE on its own or a timm backbone, and RT-OVAD."""

from typing import TYPE_CHECKING

from detector.settings.training import DEFAULT_MODEL, TrainSettings

if TYPE_CHECKING:
    from detector.models.base import Network


def build_network(settings: TrainSettings, text_width: int, *, pretrained: bool) -> "Network":
    """With `pretrained`, a timm backbone loads its weights. All other weights are random."""
    import torch

    network: Network
    if settings.model == "rt-ovad":
        from detector.models.rtovad.network import RtOvad
        from detector.text import embed

        empty = embed(settings.text_encoder, [""])[0] if pretrained else torch.zeros(text_width)
        network = RtOvad(settings.rt_ovad, empty, pretrained=pretrained)
    elif settings.model == DEFAULT_MODEL:
        from detector.models.yolo.timm_cage import TimmCage

        network = TimmCage(settings, text_width, pretrained=pretrained)
    else:
        from detector.models.yolo.network import YoloWorld

        family, _, scale = settings.model.rpartition("-")
        network = YoloWorld(scale, text_width, cage=family == "cage")
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
