"""The interface between a pretraining method and the training loop."""

import pkgutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import ClassVar, Literal

from torch import Tensor, nn

from viewsmith.core.registry import METHODS
from viewsmith.methods.view_batching import embed_views
from viewsmith.models.base import Backbone

Outputs = dict[str, list[Tensor]]
"""The outputs of `Method.embed` by name, each as a list with one tensor per view."""


class Method(nn.Module, ABC):
    """Base class of self-supervised pretraining methods.

    A subclass builds its heads in `__init__`, sets `learning_rate`, and implements `loss`. It overrides
    `embed` unless `projector` is its only head. Trials pass only the backbone to the constructor, so further
    parameters need defaults. Those defaults are not part of the trial key: raise `TRAINING_VERSION` after
    changing one.

    On a GPU, the training step is captured as a CUDA graph. `embed` and `loss` should therefore not read
    tensor values on the host, as `item()`, `if tensor:` and boolean-mask indexing do. If they do, training
    falls back to slower eager steps. State that changes during training must be a parameter or a buffer,
    so that checkpoints include it.

    Args:
        backbone: The network to pretrain.

    Attributes:
        backbone: The network to pretrain. Its output dimension is `backbone.features`.
        projector: The projection head that the default `embed` applies. A subclass sets it.
    """

    learning_rate: ClassVar[float]
    """The peak learning rate for AdamW at batch size 128. It is scaled by `sqrt(batch_size / 128)`."""
    published_optimizer: ClassVar[tuple[Literal["sgd", "adam"], float]] = ("sgd", 0.06)
    """The optimizer and learning rate that `pretrain.optimizer: thesis` selects."""
    view_counts: ClassVar[range] = range(2, 3)
    """The supported numbers of views per image."""
    projector: nn.Module

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, views: list[Tensor]) -> Outputs:
        """Applies `embed` to every view.

        Args:
            views: One batch of shape (N, C, H, W) per view. H and W may differ between views.

        Returns:
            The outputs of `embed` by name, each as a list in the order of `views`.
        """
        outputs: Outputs = defaultdict(list)
        for view_outputs in embed_views(self.embed, views):
            for name, tensor in view_outputs.items():
                outputs[name].append(tensor)
        return outputs

    def embed(self, images: Tensor) -> dict[str, Tensor]:
        """Runs the backbone and the heads, under autocast.

        Args:
            images: Normalized images of shape (N, C, H, W). Small batches of several views arrive
                concatenated; batch norm still computes its statistics per view.

        Returns:
            Tensors with N rows, by name. They must include `features` (the backbone's output) and
            `projections` (the projection head's output), on which collapse is detected.
        """
        features = self.backbone(images)
        return {"features": features, "projections": self.projector(features)}

    @abstractmethod
    def loss(self, outputs: Outputs) -> Tensor:
        """Computes the loss of one training step, in float32 and without autocast.

        Args:
            outputs: The outputs of `embed` by name, each as a list with one tensor per view.

        Returns:
            The loss as a scalar tensor.
        """


def get_method_class(name: str) -> type[Method]:
    """Imports the class of a registered method.

    Args:
        name: A key of `registry.METHODS`.
    """
    return pkgutil.resolve_name(METHODS[name])


def compute_symmetric_loss(
    criterion: Callable[[Tensor, Tensor], Tensor], targets: list[Tensor], predictions: list[Tensor]
) -> Tensor:
    """Computes the mean loss of predicting each of two views' targets from the other view.

    Args:
        criterion: Maps a target batch and a prediction batch to a scalar loss.
        targets: The two views' targets, each of shape (N, D).
        predictions: The two views' predictions, each of shape (N, D).
    """
    return (criterion(targets[0], predictions[1]) + criterion(targets[1], predictions[0])) / 2
