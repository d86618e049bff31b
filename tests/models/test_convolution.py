import pytest
import torch
import torch.nn.functional as F
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.models import winograd
from viewsmith.models.backbones import build_backbone
from viewsmith.models.convolution import Conv3x3


@pytest.fixture(autouse=True, scope="module")
def enable_winograd_on_any_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "HAS_FAST_MATMUL", True)
        yield


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@given(st.integers(0, 999), st.sampled_from([4, 6, 8, 11]), st.sampled_from([4, 7, 16]), st.booleans())
def test_winograd_equals_conv2d(seed, height, width, bias):
    torch.manual_seed(seed)
    layer = Conv3x3(32, 5, bias=bias, allow_any_layout=True)
    feature_maps = torch.randn(64, 32, height, width, requires_grad=True)
    actual, expected = layer(feature_maps), F.conv2d(feature_maps, layer.weight, layer.bias, padding=1)
    assert 0 < compute_relative_error(actual, expected) < 1e-5  # 0 would mean that conv2d did the work
    assert torch.equal(winograd.apply_max_pool(actual, 2), F.max_pool2d(actual.contiguous(), 2))
    inputs, gradient = [feature_maps, *layer.parameters()], torch.randn_like(expected)
    for pair in zip(
        *(torch.autograd.grad(output, inputs, gradient) for output in (actual, expected)), strict=True
    ):
        assert compute_relative_error(*pair) < 1e-5


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 2)])
def test_the_smallest_maps_convolve_as_in_conv2d(shape):
    layer, feature_maps = Conv3x3(6, 5), torch.randn(3, 6, *shape)
    torch.testing.assert_close(
        layer(feature_maps), F.conv2d(feature_maps, layer.weight, layer.bias, padding=1)
    )


def test_resnet_matches_torchvision_weights_and_features():
    actual, expected = build_backbone(BackboneSpec(name="resnet18")).network, torchvision.models.resnet18()
    expected.fc = nn.Identity()
    expected.load_state_dict(actual.state_dict())
    images = torch.randn(32, 3, 32, 32)
    assert 0 < compute_relative_error(actual(images), expected(images)) < 1e-4


@pytest.mark.parametrize("name", ["tiny", "thesis", "arlidge", "vtss-32"])
@pytest.mark.parametrize("image_size", [24, 45])
def test_winograd_preserves_backbone_features_and_gradients(name, image_size, monkeypatch):
    torch.manual_seed(0)
    backbone, images = build_backbone(BackboneSpec(name=name)), torch.randn(8, 3, image_size, image_size)
    output_gradient = torch.randn(8, backbone.features)

    def compute_features_and_gradient():
        features = backbone(images)
        gradients = torch.autograd.grad(features, list(backbone.parameters()), output_gradient)
        return features, torch.cat([gradient.flatten() for gradient in gradients])

    actual = compute_features_and_gradient()
    monkeypatch.setattr(winograd, "HAS_FAST_MATMUL", False)
    feature_error, gradient_error = map(compute_relative_error, actual, compute_features_and_gradient())
    assert feature_error < 1e-4
    assert gradient_error < 2e-2
