"""The six-layer convolutional backbone of the thesis."""

from torch import Tensor, nn

from viewsmith.models.base import Backbone
from viewsmith.models.convolution import Conv3x3
from viewsmith.models.layers import ChannelsLastFlatten, apply_adaptive_max_pool
from viewsmith.models.winograd import apply_max_pool


def build_thesis_backbone(channels: int) -> Backbone:
    """Builds the `thesis` backbone, which has 4,096 features.

    Args:
        channels: The number of input channels.
    """
    blocks = (
        _ThesisBlock(channels, 32, 64),
        _ThesisBlock(64, 128, 128),
        _ThesisBlock(128, 256, 256, output_size=4),
    )
    return Backbone(nn.Sequential(*blocks, ChannelsLastFlatten()), features=4096)


class _ThesisBlock(nn.Module):
    """Two convolutions with ReLU, max-pooling (to `output_size`, or by 2 if it is None), and batch norm."""

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, output_size: int | None = None
    ) -> None:
        super().__init__()
        self.first = Conv3x3(in_channels, hidden_channels, allow_any_layout=True)
        self.second = Conv3x3(hidden_channels, out_channels, allow_any_layout=True)
        self.norm = nn.BatchNorm2d(out_channels)
        self.output_size = output_size

    def forward(self, feature_maps: Tensor) -> Tensor:
        feature_maps = self.second(self.first(feature_maps).relu_())
        if self.output_size:
            feature_maps = apply_adaptive_max_pool(feature_maps, self.output_size)
        else:
            feature_maps = apply_max_pool(feature_maps, 2)
        # ReLU commutes with max-pooling, and has a quarter of the elements to process after it.
        return self.norm(feature_maps.relu_())
