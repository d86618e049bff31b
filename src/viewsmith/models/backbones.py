"""Builds a built-in or custom backbone from its spec, and converts its weights for export."""

import pkgutil
from collections.abc import Mapping

import torch
from torch import Tensor
from torchvision.models import ResNet

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.errors import UserError
from viewsmith.core.registry import BACKBONES, allow_local_imports, is_built_in_backbone, parse_backbone_name
from viewsmith.core.storage import Array
from viewsmith.models.base import Backbone
from viewsmith.models.resnet import build_placeholder_fc_weights, convert_resnet_to_backbone


def build_backbone(spec: BackboneSpec, channels: int = 3, image_size: int = 32) -> Backbone:
    """Builds a backbone with weights drawn from torch's global random generator.

    Args:
        spec: The backbone to build.
        channels: The number of input channels.
        image_size: The edge length in pixels at which a custom backbone's output shape is measured.

    Raises:
        UserError: If a custom backbone cannot be built, or its output is not of shape (N, features).
    """
    name, arguments = parse_backbone_name(spec.name)
    if name in BACKBONES:
        return pkgutil.resolve_name(BACKBONES[name])(channels, **arguments)
    return _build_custom_backbone(name, channels, image_size)


def _build_custom_backbone(name: str, channels: int, image_size: int) -> Backbone:
    allow_local_imports()
    arguments = {} if channels == 3 else {"channels": channels}
    try:
        network = pkgutil.resolve_name(name)(**arguments)
        if isinstance(network, ResNet):
            return convert_resnet_to_backbone(network, channels)
        with torch.no_grad():
            output_shape = network.eval()(torch.zeros(2, channels, image_size, image_size)).shape
    except Exception as error:
        argument_hint = ", given `channels`" if arguments else ""
        raise UserError(
            f"The backbone {name} fails: {error!r}. It must be a function or class that returns an nn.Module "
            f"for N×{channels}×{image_size}×{image_size} images{argument_hint}."
        ) from None
    if len(output_shape) != 2:
        raise UserError(
            f"The backbone {name} returns the shape {tuple(output_shape)}. "
            "Pool and flatten it to N × features."
        )
    return Backbone(network.train(), output_shape[1])


def convert_to_exported_weights(spec: BackboneSpec, weights: Mapping[str, Array]) -> dict[str, Tensor]:
    """Converts a backbone's stored weights to a state dict that its unwrapped network loads.

    Args:
        spec: The backbone that the weights belong to.
        weights: The state dict of the `Backbone`, as arrays.

    Returns:
        The state dict. For a ResNet that torchvision defines, it includes a zero `fc` layer.
    """
    state_dict = {key.removeprefix("network."): torch.from_numpy(array) for key, array in weights.items()}
    # A user's own module may reuse ResNet's layer names with a different `fc` layer, or with none.
    if is_built_in_backbone(spec.name) or spec.name.startswith("torchvision."):
        state_dict |= build_placeholder_fc_weights(state_dict)
    return state_dict
