"""A 3×3 convolution that selects the fastest algorithm for its input."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.models import winograd


class Conv3x3(nn.Conv2d):
    """An `nn.Conv2d` with a padding of 1, which has the same weights and, up to rounding, the same results.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        bias: Whether to add a learnable bias.
        allow_any_layout: Whether the output may have another memory layout than channels-last. That saves a
            copy if ReLU, another Conv3x3 or `winograd.apply_max_pool` reads the output.
    """

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = True, allow_any_layout: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=bias)
        self.allow_any_layout = allow_any_layout

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Convolves `feature_maps` of shape (N, C, H, W)."""
        if feature_maps.is_cpu and max(feature_maps.shape[2:]) <= 2:
            return self._convolve_without_padding(feature_maps)
        if not winograd.is_faster_than_conv2d(feature_maps):
            return super().forward(feature_maps)
        output = winograd.apply_convolution(feature_maps, self.weight, self.bias)
        return output if self.allow_any_layout else output.contiguous(memory_format=torch.channels_last)

    def _convolve_without_padding(self, feature_maps: Tensor) -> Tensor:
        """On maps of up to 2×2, every output reads every pixel, and most of a kernel covers only padding."""
        batch_size, _, height, width = feature_maps.shape
        pixels, kernels = feature_maps.permute(0, 2, 3, 1).flatten(1), self.weight.permute(0, 2, 3, 1)
        outputs = [
            F.linear(
                pixels,
                kernels[:, 1 - row : 1 - row + height, 1 - column : 1 - column + width].flatten(1),
                self.bias,
            )
            for row, column in product(range(height), range(width))
        ]
        return torch.stack(outputs, dim=1).view(batch_size, height, width, -1).permute(0, 3, 1, 2)
