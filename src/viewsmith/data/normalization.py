"""Maps images other than 8-bit gray or RGB to the value range that operators and networks expect."""

from collections.abc import Sequence

import numpy as np

from viewsmith.core.policy import Normalization
from viewsmith.core.storage import Array
from viewsmith.data.images import Split


def measure_normalization(train: Split) -> Normalization:
    """Measures the value range, mean and standard deviation of the training images.

    Each spectral band gets its own range, because bands may differ greatly. RGB channels share one range,
    which preserves hues.

    Args:
        train: The training images, with their raw pixel values.

    Returns:
        ImageNet's statistics for 8-bit gray or RGB images, and otherwise the measured ones. Only images of
        more than 8 bits have `low` and `high`.
    """
    channel_count, is_high_bit_depth = train.source.shape[3], train.source.dtype != np.uint8
    if channel_count in (1, 3) and not is_high_bit_depth:
        return Normalization()
    value_range = {}
    if is_high_bit_depth:
        extremes = np.array(
            [(frame.min(axis=(0, 1)), frame.max(axis=(0, 1))) for frame in train.iterate_frames()]
        )
        low, high = extremes.min(axis=(0, 1)), extremes.max(axis=(0, 1))
        if channel_count == 3:
            low, high = low.min(keepdims=True), high.max(keepdims=True)
        value_range = {"low": low.tolist(), "high": np.where(high > low, high, low + 1 + abs(low)).tolist()}
    moment_sums = np.zeros((2, channel_count))
    for block in train.iterate_blocks():
        values = rescale_values(block, **value_range).astype(float) / (1 if is_high_bit_depth else 255)
        moment_sums += [(values**power).mean(axis=(1, 2)).sum(axis=0) for power in (1, 2)]
    mean, mean_square = np.tile(moment_sums / len(train), 3 if channel_count == 1 else 1)
    std = np.sqrt(np.maximum(mean_square - mean**2, 1e-8))
    return Normalization(mean=mean.round(6).tolist(), std=std.round(6).tolist(), **value_range)


def rescale_values(
    images: Array, low: Sequence[float] | None = None, high: Sequence[float] | None = None
) -> Array:
    """Maps `low` to 0 and `high` to 1. Nothing is clipped, so held-out images may slightly exceed that range.

    Args:
        images: Images whose last axis is the channels.
        low: One value, or one per channel. With None, `images` is returned unchanged.
        high: One value, or one per channel. With None, `images` is returned unchanged.
    """
    if not (low and high):
        return images
    low_values, high_values = np.array([low, high], np.float32)
    return (images - low_values) / (high_values - low_values)
