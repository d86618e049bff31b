"""A three-layer backbone for searches on a CPU."""

from torch import nn

from viewsmith.models.base import Backbone
from viewsmith.models.convolution import Conv3x3
from viewsmith.models.layers import QuadrantMeans


def build_tiny_backbone(channels: int) -> Backbone:
    """Builds the `tiny` backbone, which has 256 features.

    Args:
        channels: The number of input channels.
    """
    layers: list[nn.Module] = []
    # Strides keep the cost low. Fewer channels would not, because very narrow layers are slow on CPUs.
    for convolution in (
        nn.Conv2d(channels, 32, 3, stride=2, padding=1, bias=False),
        nn.Conv2d(32, 64, 3, stride=2, padding=1, bias=False),
        Conv3x3(64, 64, bias=False),
    ):
        layers += [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]
    return Backbone(nn.Sequential(*layers, QuadrantMeans(), nn.Flatten()), features=256)
