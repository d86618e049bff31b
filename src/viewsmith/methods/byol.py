"""BYOL (Grill et al. 2020)."""

import copy

from lightly.loss import NegativeCosineSimilarity
from lightly.models.modules import BYOLPredictionHead, BYOLProjectionHead
from lightly.models.utils import update_momentum
from torch import Tensor, nn

from viewsmith.methods.base import Method, Outputs, compute_symmetric_loss
from viewsmith.models.base import Backbone


class BYOL(Method):
    """Predicts the projection that a moving average of the network computes for the other view.

    Args:
        backbone: The network to pretrain.
        projection_hidden_dim: The hidden width of the projection head.
        projection_dim: The output width of both heads.
        prediction_hidden_dim: The hidden width of the prediction head.
        momentum: The decay per step of the target network's exponential moving average.
    """

    learning_rate = 2e-3

    def __init__(
        self,
        backbone: Backbone,
        *,
        projection_hidden_dim: int = 1024,
        projection_dim: int = 256,
        prediction_hidden_dim: int = 1024,
        momentum: float = 0.99,
    ) -> None:
        super().__init__(backbone)
        projector = BYOLProjectionHead(backbone.features, projection_hidden_dim, projection_dim)
        self.online = nn.Sequential(backbone, projector)
        self.predictor = BYOLPredictionHead(projection_dim, prediction_hidden_dim, projection_dim)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.criterion = NegativeCosineSimilarity()
        self.momentum = momentum

    def forward(self, views: list[Tensor]) -> Outputs:
        update_momentum(self.online, self.target, self.momentum)
        return super().forward(views)

    def embed(self, images: Tensor) -> dict[str, Tensor]:
        features = self.backbone(images)
        projections = self.online[1](features)
        return {
            "features": features,
            "projections": projections,
            "predictions": self.predictor(projections),
            "targets": self.target(images),
        }

    def loss(self, outputs: Outputs) -> Tensor:
        return compute_symmetric_loss(self.criterion, outputs["targets"], outputs["predictions"])
