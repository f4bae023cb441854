"""The networks' sizes, switches and handling of padded prompts."""

import pytest
import torch
import torch.nn.functional as F

from detector.models import build_network
from detector.models.yolo.head import Head
from detector.settings.training import resolve_train_settings
from tests.detector.corpora import TINY_RT_OVAD


def make_network(*layers, text_width=512):
    torch.manual_seed(0)
    return build_network(resolve_train_settings(*layers), text_width, pretrained=False)


def count_parameters(*layers, text_width=512):
    with torch.device("meta"):
        return sum(p.numel() for p in make_network(*layers, text_width=text_width).parameters())


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("yolo-world-s", 12_759_880),
        ("yolo-world-m", 28_376_158),
        ("yolo-world-l", 46_832_050),
        ("cage-s", 10_939_098),
        ("cage-m", 21_838_282),
        ("cage-l", 34_052_186),
    ],
)
def test_yolo_parameter_counts(model, count):
    assert count_parameters({"model": model}) == count


@pytest.mark.parametrize(
    ("without", "fewer"),
    [(None, 0), ("tg_fe", 3_680_512), ("tg_qe", 3_680_512), ("vg_tr", 4_467_712)],
)
def test_rt_ovad_parameter_counts(without, fewer):
    released, denoising_hint = 56_450_890, 1024 * 256 + 256
    switch = {f"rt_ovad.{without}": False} if without else {}
    count = count_parameters({"model": "rt-ovad"}, switch, text_width=1024)
    assert count == released + denoising_hint - fewer


def make_inputs(prompts=3, text_width=512):
    generator = torch.Generator().manual_seed(1)
    images = torch.rand(2, 3, 64, 96, generator=generator)
    text = torch.randn(2, prompts, text_width, generator=generator)
    return images, text, torch.ones(2, prompts, dtype=torch.bool)


def calibrate_network(network):
    """With true batch statistics and no layer left at zero, so that every part has an effect."""
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        network.train()(*make_inputs())
    return network.eval().requires_grad_(False)


@pytest.fixture(
    scope="module",
    params=[{"model": "cage-s"}, {"model": "yolo-world-s"}, TINY_RT_OVAD],
    ids=lambda settings: settings["model"],
)
def network(request):
    return calibrate_network(make_network(request.param))


def test_padding_changes_nothing(network):
    images, text, mask = make_inputs(prompts=5)
    mask[:, 3:] = False
    boxes, scores = network(images, text, mask)
    unpadded_boxes, unpadded_scores = network(images, text[:, :3], mask[:, :3])
    torch.testing.assert_close(boxes, unpadded_boxes, atol=1e-2, rtol=0)
    torch.testing.assert_close(scores[..., :3], unpadded_scores, atol=0, rtol=1e-2)


def test_the_prompts_reach_the_image_features(network):
    images, text, mask = make_inputs()
    boxes, _ = network(images, text, mask)
    other_boxes, _ = network(images, -text, mask)
    assert (boxes - other_boxes).abs().max() > 0.1


@pytest.mark.parametrize("model", [{"model": "cage-s"}, TINY_RT_OVAD], ids=["cage-s", "rt-ovad"])
def test_the_width_follows_the_text_encoder(model):
    _, scores = make_network(model, text_width=768).eval()(*make_inputs(text_width=768))
    assert scores.shape[2] == 3


@pytest.mark.parametrize("switch", ["tg_fe", "vg_tr", "tg_qe", "tg_fe_gate", "tg_qe_gate"])
def test_each_ablation_changes_the_scores(switch):
    complete = calibrate_network(make_network(TINY_RT_OVAD))
    ablated = make_network(TINY_RT_OVAD, {f"rt_ovad.{switch}": False}).eval()
    assert not ablated.load_state_dict(complete.state_dict(), strict=False).missing_keys
    assert not torch.allclose(ablated(*make_inputs())[1], complete(*make_inputs())[1], rtol=1e-3)


def test_the_folded_head_equals_the_plain_one_in_values_gradients_and_statistics():
    torch.manual_seed(0)
    head = Head(8, 16, 32).double()
    norm = torch.nn.BatchNorm1d(32, eps=1e-3, momentum=0.03).double()
    features = torch.randn(2, 50, 16, dtype=torch.double, requires_grad=True)
    text = F.normalize(torch.randn(2, 4, 32, dtype=torch.double), dim=2)

    embedded = norm(head.embed(features).flatten(0, 1)).view(2, 50, 32)
    plain = embedded @ text.transpose(1, 2) * head.log_scale.exp() + head.bias
    folded = head.compute_logits(features, text)

    torch.testing.assert_close(folded, plain)
    expected = features, head.embed.weight
    gradients = [torch.autograd.grad(result.sin().sum(), expected) for result in (folded, plain)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(head.norm.running_mean, norm.running_mean)
    torch.testing.assert_close(head.norm.running_var, norm.running_var)
