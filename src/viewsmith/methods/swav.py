"""SwAV (Caron et al. 2020)."""

import sys

import torch.nn.functional as F
from lightly.loss import SwaVLoss
from lightly.models.modules import SwaVProjectionHead, SwaVPrototypes
from torch import Tensor

from viewsmith.methods.base import Method, Outputs
from viewsmith.models.base import Backbone


class SwAV(Method):
    """Predicts, from every other view, the prototype assignments of each of the first two views.

    Args:
        backbone: The network to pretrain.
        projection_hidden_dim: The hidden width of the projection head.
        projection_dim: The output width of the projection head.
        prototype_count: The number of prototypes.
        temperature: The temperature of the softmax over the prototype scores.
        sinkhorn_iterations: The number of Sinkhorn-Knopp iterations that balance the assignments.
        sinkhorn_epsilon: The entropy regularization of the assignments. Lower values make them sharper.
    """

    learning_rate = 2e-3
    published_optimizer = ("adam", 1e-3)
    view_counts = range(2, sys.maxsize)

    def __init__(
        self,
        backbone: Backbone,
        *,
        projection_hidden_dim: int = 512,
        projection_dim: int = 128,
        prototype_count: int = 512,
        temperature: float = 0.1,
        sinkhorn_iterations: int = 3,
        sinkhorn_epsilon: float = 0.05,
    ) -> None:
        super().__init__(backbone)
        self.projector = SwaVProjectionHead(backbone.features, projection_hidden_dim, projection_dim)
        self.prototypes = SwaVPrototypes(projection_dim, n_prototypes=prototype_count)
        self.criterion = SwaVLoss(temperature, sinkhorn_iterations, sinkhorn_epsilon)

    def loss(self, outputs: Outputs) -> Tensor:
        # The scores are computed here, in float32, because the Sinkhorn step takes their unguarded exp.
        self.prototypes.normalize()
        scores = [self.prototypes(F.normalize(projection, dim=1)) for projection in outputs["projections"]]
        return self.criterion(scores[:2], scores[2:]).squeeze()
