"""torchvision's ResNets as backbones."""

import fnmatch
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torchvision.models import ResNet, resnet18, resnet50

from viewsmith.models.base import Backbone
from viewsmith.models.convolution import Conv3x3

IMAGENET_CLASS_COUNT = 1000


def build_resnet18_backbone(channels: int) -> Backbone:
    """Builds the `resnet18` backbone, which has 512 features.

    Args:
        channels: The number of input channels.
    """
    return convert_resnet_to_backbone(resnet18(), channels)


def build_resnet50_backbone(channels: int) -> Backbone:
    """Builds the `resnet50` backbone, which has 2,048 features.

    Args:
        channels: The number of input channels.
    """
    return convert_resnet_to_backbone(resnet50(), channels)


def convert_resnet_to_backbone(resnet: ResNet, channels: int) -> Backbone:
    """Removes a ResNet's `fc` layer and wraps the rest as a backbone.

    Args:
        resnet: The network, which is modified in place.
        channels: The number of input channels. If `conv1` has another number, it is replaced.
    """
    if (stem := resnet.conv1).in_channels != channels:
        resnet.conv1 = nn.Conv2d(
            channels, stem.out_channels, stem.kernel_size, stem.stride, stem.padding, bias=False
        )
    feature_count, resnet.fc = resnet.fc.in_features, nn.Identity()
    _replace_3x3_convolutions(resnet)
    return Backbone(resnet, feature_count)


def build_placeholder_fc_weights(state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Builds a zero `fc` layer, without which torchvision's ResNets reject a state dict.

    Args:
        state_dict: A network's state dict.

    Returns:
        The entries `fc.weight` and `fc.bias`, or no entries if the network is not a ResNet.
    """
    bias_keys = fnmatch.filter(state_dict, "layer4.*.bn?.bias")
    if not bias_keys:
        return {}
    feature_count = len(state_dict[max(bias_keys)])
    return {
        "fc.weight": torch.zeros(IMAGENET_CLASS_COUNT, feature_count),
        "fc.bias": torch.zeros(IMAGENET_CLASS_COUNT),
    }


def _replace_3x3_convolutions(network: nn.Module) -> None:
    """Replaces every size-preserving 3×3 convolution by a `Conv3x3` with the same weights."""
    for name, layer in list(network.named_modules()):
        if (
            type(layer) is nn.Conv2d
            and layer.bias is None
            and layer.kernel_size == (3, 3)
            and layer.groups == 1
            and layer.stride == layer.padding == layer.dilation == (1, 1)
        ):
            with torch.device("meta"):  # Initialization on this device draws no random numbers.
                replacement = Conv3x3(layer.in_channels, layer.out_channels, bias=False)
            replacement.weight = layer.weight
            network.set_submodule(name, replacement)
