"""The network of Pal, Nallamothe and Savvides."""

from torch import nn

from viewsmith.core.pretext_tasks import VTSS_WIDTH
from viewsmith.models.base import Backbone
from viewsmith.models.convolution import Conv3x3
from viewsmith.models.layers import GlobalAveragePool


def build_vtss_backbone(channels: int, width: int = VTSS_WIDTH) -> Backbone:
    """Builds the `vtss` backbone: four blocks and global average pooling.

    Args:
        channels: The number of input channels.
        width: The number of channels in every block, and so the number of features.
    """
    blocks = (build_vtss_block(in_channels, width) for in_channels in (channels, width, width, width))
    return Backbone(nn.Sequential(*blocks, GlobalAveragePool()), features=width)


def build_vtss_block(in_channels: int, width: int) -> nn.Sequential:
    """Builds three convolutions with batch norm and ReLU, followed by average pooling with stride 2.

    Args:
        in_channels: The number of input channels.
        width: The number of output channels of every convolution.
    """
    layers: list[nn.Module] = []
    for channels in (in_channels, width, width):
        layers += [Conv3x3(channels, width, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AvgPool2d(3, stride=2, padding=1))
