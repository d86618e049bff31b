"""SimCLR (Chen et al. 2020)."""

from lightly.models.modules import SimCLRProjectionHead
from torch import Tensor

from viewsmith.methods.base import Method, Outputs
from viewsmith.methods.ntxent_loss import NTXentLoss
from viewsmith.models.base import Backbone


class SimCLR(Method):
    """Identifies an image's other view among all views in the batch.

    Args:
        backbone: The network to pretrain.
        projection_hidden_dim: The hidden width of the projection head.
        projection_dim: The output width of the projection head.
        temperature: The temperature of the NT-Xent loss.
    """

    learning_rate = 3e-3

    def __init__(
        self,
        backbone: Backbone,
        *,
        projection_hidden_dim: int = 512,
        projection_dim: int = 128,
        temperature: float = 0.5,
    ) -> None:
        super().__init__(backbone)
        self.projector = SimCLRProjectionHead(backbone.features, projection_hidden_dim, projection_dim)
        self.criterion = NTXentLoss(temperature)

    def loss(self, outputs: Outputs) -> Tensor:
        return self.criterion(*outputs["projections"])
