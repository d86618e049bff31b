"""Checks that apply to every method."""

import pytest
import torch

from benchmarks import plain_loop
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.methods.base import get_method_class
from viewsmith.models.backbones import build_backbone


def concatenate_gradients(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


@pytest.mark.parametrize("method_name", plain_loop.MODELS)
@pytest.mark.parametrize("backbone_name", ["thesis", "tiny"])
def test_loss_and_gradients_match_plain_lightly_model(method_name, backbone_name):
    # Both build their layers in the same order, so one seed gives them the same weights and memory bank.
    torch.manual_seed(0)
    reference = plain_loop.build_model(method_name, backbone_name)
    torch.manual_seed(0)
    method = get_method_class(method_name)(build_backbone(BackboneSpec(name=backbone_name)))
    method.to(memory_format=torch.channels_last)
    view_sizes = [24, 24, 8, 8, 8, 8] if method_name == "swav" else [32, 32]
    for _ in range(2):  # The second step reads the memory bank that the first step wrote.
        views = [torch.randn(16, 3, size, size) for size in view_sizes]
        actual_loss, expected_loss = method.loss(method(views)), reference(views)
        assert actual_loss.item() == pytest.approx(expected_loss.item(), abs=1e-4)
    actual_loss.backward()
    expected_loss.backward()
    actual, expected = concatenate_gradients(method), concatenate_gradients(reference)
    # Rounding flips a few ReLUs and max-pooling indices, and each flip reroutes a gradient.
    assert (actual - expected).norm() / expected.norm() < 2e-2


@pytest.mark.parametrize(
    ("method_name", "arguments", "expected_widths"),
    [
        ("simclr", {}, [24, 8]),
        ("swav", {"prototype_count": 5}, [24, 8, 5]),
        ("simsiam", {"prediction_hidden_dim": 12}, [24, 24, 8, 12, 8]),
        ("nnclr", {"prediction_hidden_dim": 12}, [24, 24, 8, 12, 8]),
        ("byol", {"prediction_hidden_dim": 12}, [24, 8, 12, 8, 24, 8]),
    ],
)
def test_width_parameters_set_head_widths(method_name, arguments, expected_widths):
    method = get_method_class(method_name)(
        build_backbone(BackboneSpec(name="tiny")), projection_hidden_dim=24, projection_dim=8, **arguments
    )
    linear_layers = [layer for layer in method.modules() if isinstance(layer, torch.nn.Linear)]
    assert [layer.out_features for layer in linear_layers] == expected_widths
    assert method.loss(method(list(torch.randn(2, 4, 3, 8, 8)))).isfinite()


@pytest.mark.parametrize(
    ("method_name", "parameter", "default", "other_value"),
    [
        ("simclr", "temperature", 0.5, 0.1),
        ("nnclr", "temperature", 0.5, 0.1),
        ("nnclr", "memory_bank_size", 4096, 16),
        ("swav", "temperature", 0.1, 0.5),
        ("swav", "sinkhorn_iterations", 3, 1),
        ("swav", "sinkhorn_epsilon", 0.05, 0.5),
    ],
)
def test_loss_parameter_has_documented_default_and_changes_loss(method_name, parameter, default, other_value):
    def compute_loss(**arguments):
        torch.manual_seed(0)
        views = list(torch.randn(2, 4, 3, 8, 8))
        method = get_method_class(method_name)(build_backbone(BackboneSpec(name="tiny")), **arguments)
        return method.loss(method(views)).item()

    assert compute_loss() == compute_loss(**{parameter: default}) != compute_loss(**{parameter: other_value})
