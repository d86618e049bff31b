"""Embeds small batches of several views in one forward pass, with the results of separate passes."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# In a larger pass, the copies around batch norm cost more than the saved per-call overhead.
MAX_CONCATENATED_PIXEL_COUNT = 128 * 32 * 32


def embed_views(
    embed: Callable[[Tensor], dict[str, Tensor]], views: list[Tensor]
) -> Iterator[dict[str, Tensor]]:
    """Applies `embed` to every view, concatenating consecutive views of one shape if they are small.

    Args:
        embed: Maps a batch of images to named tensors with one row per image.
        views: One batch of shape (N, C, H, W) per view.

    Yields:
        The outputs of each view, in the order of `views`.
    """
    for (batch_size, _, height, width), group in groupby(views, lambda view: view.shape):
        group_views = list(group)
        view_count = len(group_views)
        if view_count == 1 or view_count * batch_size * height * width > MAX_CONCATENATED_PIXEL_COUNT:
            yield from map(embed, group_views)
            continue
        with _PerViewBatchNorm(view_count):
            outputs = embed(torch.cat(group_views))
        for view_tensors in zip(*(tensor.split(batch_size) for tensor in outputs.values()), strict=True):
            yield dict(zip(outputs, view_tensors, strict=True))


class _PerViewBatchNorm(TorchFunctionMode):
    """Makes every batch norm call, in any backbone or head, normalize each view separately."""

    def __init__(self, view_count: int) -> None:
        super().__init__()
        self._view_count = view_count

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.batch_norm:
            return func(*args, **(kwargs or {}))
        return torch.cat([func(view, *args[1:], **kwargs) for view in args[0].chunk(self._view_count)])
