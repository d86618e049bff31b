"""Pooling and flattening layers whose backward passes are faster or more reproducible than torch's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.models.winograd import apply_max_pool


class QuadrantMeans(nn.Module):
    """`nn.AdaptiveAvgPool2d(2)` as a matrix product, whose backward pass is much faster on CPUs."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Pools `feature_maps` from shape (N, C, H, W) to (N, C, 2, 2)."""
        row_weights, column_weights = (
            _build_pooling_matrix(size, feature_maps.device, feature_maps.dtype)
            for size in feature_maps.shape[2:]
        )
        quadrant_weights = torch.kron(row_weights, column_weights).expand(len(feature_maps), -1, -1)
        return quadrant_weights.bmm(feature_maps.flatten(2).mT).mT.unflatten(2, (2, 2))


def _build_pooling_matrix(size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Returns the (2, size) matrix that averages each half of an axis."""
    return F.adaptive_avg_pool1d(torch.eye(size, device=device, dtype=dtype), 2).T.contiguous()


class GlobalAveragePool(nn.Module):
    """Global average pooling whose gradient stays in the channels-last layout."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Pools `feature_maps` from shape (N, C, H, W) to (N, C)."""
        return feature_maps.permute(0, 2, 3, 1).mean(dim=(1, 2))


class ChannelsLastFlatten(nn.Module):
    """`nn.Flatten` with a channels-last gradient. Other layouts slow batch norm's backward pass sixfold."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Flattens `feature_maps` from shape (N, C, H, W) to (N, C × H × W)."""
        pixel_major = feature_maps.permute(0, 2, 3, 1).flatten(1)
        return pixel_major.unflatten(1, (-1, feature_maps.shape[1])).mT.flatten(1)


def apply_adaptive_max_pool(feature_maps: Tensor, output_size: int) -> Tensor:
    """Max-pools square feature maps to a fixed size.

    Args:
        feature_maps: A batch of shape (N, C, H, W).
        output_size: The height and width of the result.
    """
    if feature_maps.shape[-1] % output_size == 0:
        # Unlike adaptive pooling, this has a deterministic backward pass on CUDA.
        return apply_max_pool(feature_maps, feature_maps.shape[-1] // output_size)
    return F.adaptive_max_pool2d(feature_maps, output_size)
