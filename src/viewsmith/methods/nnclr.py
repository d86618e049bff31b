"""NNCLR (Dwibedi et al. 2021)."""

import torch
import torch.nn.functional as F
from lightly.models.modules import NNCLRPredictionHead, NNCLRProjectionHead
from torch import Tensor

from viewsmith.methods.base import Method, Outputs, compute_symmetric_loss
from viewsmith.methods.memory_bank import MemoryBank
from viewsmith.methods.ntxent_loss import NTXentLoss
from viewsmith.models.base import Backbone


class NNCLR(Method):
    """Contrasts each view with the other view's nearest neighbor in a memory bank.

    Args:
        backbone: The network to pretrain.
        projection_hidden_dim: The hidden width of the projection head.
        projection_dim: The output width of both heads.
        prediction_hidden_dim: The hidden width of the prediction head.
        memory_bank_size: The number of recent projections among which neighbors are searched.
        temperature: The temperature of the NT-Xent loss.
    """

    learning_rate = 3e-3

    def __init__(
        self,
        backbone: Backbone,
        *,
        projection_hidden_dim: int = 512,
        projection_dim: int = 128,
        prediction_hidden_dim: int = 512,
        memory_bank_size: int = 4096,
        temperature: float = 0.5,
    ) -> None:
        super().__init__(backbone)
        self.projector = NNCLRProjectionHead(backbone.features, projection_hidden_dim, projection_dim)
        self.predictor = NNCLRPredictionHead(projection_dim, prediction_hidden_dim, projection_dim)
        self.memory_bank = MemoryBank(memory_bank_size, projection_dim)
        self.criterion = NTXentLoss(temperature)

    def embed(self, images: Tensor) -> dict[str, Tensor]:
        outputs = super().embed(images)
        return outputs | {"predictions": self.predictor(outputs["projections"])}

    def loss(self, outputs: Outputs) -> Tensor:
        projections = F.normalize(torch.cat(outputs["projections"]).detach(), dim=1)
        neighbors = list(self.memory_bank.find_nearest_neighbors(projections).chunk(2))
        self.memory_bank.enqueue_vectors(projections.chunk(2)[1])
        return compute_symmetric_loss(self.criterion, neighbors, outputs["predictions"])
