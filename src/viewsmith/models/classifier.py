"""Classifiers that consist of a backbone and a head."""

from typing import Self

import torch
from torch import Tensor, nn

from viewsmith.core.pretext_tasks import convert_to_pixels
from viewsmith.models.base import Backbone
from viewsmith.models.layers import GlobalAveragePool
from viewsmith.models.vtss import build_vtss_block

REUSED_BLOCK_COUNT = 2


def build_classifier(
    backbone: Backbone, class_count: int, head: str = "thesis", margin: int = 0
) -> nn.Sequential:
    """Builds a classifier that shares its weights with a backbone. Its last layer is always linear.

    Args:
        backbone: The feature extractor.
        class_count: The number of output logits.
        head: What precedes the last layer. `thesis` adds two hidden layers to the backbone, `dropout` adds
            dropout, and `linear` adds nothing. `block` adds a new block to the first two blocks of a `vtss`
            backbone, and `frozen_block` also freezes those two.
        margin: The length to crop from every edge of the input, in pixels of a 32 px image.
    """
    feature_count = backbone.features
    layers: list[nn.Module] = [_CenterCrop(margin)] if margin else []
    if head in ("block", "frozen_block"):
        assert isinstance(backbone.network, nn.Sequential), f"head={head!r} requires a sequence of blocks"
        reused_blocks = backbone.network[:REUSED_BLOCK_COUNT]
        layers.append(_FrozenLayers(reused_blocks) if head == "frozen_block" else reused_blocks)
        # Global pooling replaces the new block's own pooling layer.
        layers += [build_vtss_block(feature_count, feature_count)[:-1], GlobalAveragePool()]
    elif head == "thesis":
        layers += [backbone, nn.Linear(feature_count, 1024), nn.ReLU(inplace=True)]
        layers += [nn.Linear(1024, 512), nn.ReLU(inplace=True)]
        feature_count = 512
    else:
        layers += [backbone, nn.Dropout(0.5)] if head == "dropout" else [backbone]
    return nn.Sequential(*layers, nn.Linear(feature_count, class_count))


class _CenterCrop(nn.Module):
    def __init__(self, margin: int) -> None:
        super().__init__()
        self._margin = margin

    def forward(self, images: Tensor) -> Tensor:
        margin = convert_to_pixels(self._margin, images.shape[-1])
        return images[..., margin:-margin, margin:-margin].contiguous(memory_format=torch.channels_last)


class _FrozenLayers(nn.Sequential):
    """Layers without gradients that stay in eval mode, which also freezes batch norm's statistics."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__(layers.requires_grad_(False))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)
