"""The network of Arlidge, Roche and U, without its last layer."""

from torch import Tensor, nn

from viewsmith.models.base import Backbone
from viewsmith.models.convolution import Conv3x3
from viewsmith.models.layers import ChannelsLastFlatten, apply_adaptive_max_pool
from viewsmith.models.winograd import apply_max_pool


def build_arlidge_backbone(channels: int) -> Backbone:
    """Builds the `arlidge` backbone, which has 256 features.

    Args:
        channels: The number of input channels.
    """
    layers = _ConvolutionStack(channels), ChannelsLastFlatten(), nn.Linear(2048, 256), nn.ReLU(inplace=True)
    return Backbone(nn.Sequential(*layers), features=256)


class _ConvolutionStack(nn.Module):
    """Three convolutions, each followed by max-pooling and ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Conv3x3(channels, 32, allow_any_layout=True)
        self.second = Conv3x3(32, 64, allow_any_layout=True)
        self.third = Conv3x3(64, 128, allow_any_layout=True)

    def forward(self, images: Tensor) -> Tensor:
        feature_maps = apply_max_pool(self.first(images), 2).relu_()
        feature_maps = apply_max_pool(self.second(feature_maps), 2).relu_()
        return apply_adaptive_max_pool(self.third(feature_maps), 4).relu_()
