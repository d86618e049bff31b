"""SimSiam (Chen and He 2021)."""

from lightly.loss import NegativeCosineSimilarity
from lightly.models.modules import SimSiamPredictionHead, SimSiamProjectionHead
from torch import Tensor

from viewsmith.methods.base import Method, Outputs, compute_symmetric_loss
from viewsmith.models.base import Backbone


class SimSiam(Method):
    """Predicts the other view's projection, through which no gradient flows.

    Args:
        backbone: The network to pretrain.
        projection_hidden_dim: The hidden width of the projection head.
        projection_dim: The output width of both heads.
        prediction_hidden_dim: The hidden width of the prediction head.
    """

    learning_rate = 2e-3

    def __init__(
        self,
        backbone: Backbone,
        *,
        projection_hidden_dim: int = 512,
        projection_dim: int = 128,
        prediction_hidden_dim: int = 64,
    ) -> None:
        super().__init__(backbone)
        self.projector = SimSiamProjectionHead(backbone.features, projection_hidden_dim, projection_dim)
        self.predictor = SimSiamPredictionHead(projection_dim, prediction_hidden_dim, projection_dim)
        self.criterion = NegativeCosineSimilarity()

    def embed(self, images: Tensor) -> dict[str, Tensor]:
        outputs = super().embed(images)
        return outputs | {"predictions": self.predictor(outputs["projections"])}

    def loss(self, outputs: Outputs) -> Tensor:
        targets = [projection.detach() for projection in outputs["projections"]]
        return compute_symmetric_loss(self.criterion, targets, outputs["predictions"])
