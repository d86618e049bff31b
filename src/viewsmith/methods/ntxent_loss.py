"""The contrastive loss of SimCLR and NNCLR."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


# lightly's NTXentLoss indexes with a boolean mask. That synchronizes with the GPU, which a CUDA graph cannot.
class NTXentLoss(nn.Module):
    """The normalized temperature-scaled cross-entropy, equal to lightly's loss of the same name.

    Args:
        temperature: The divisor of the cosine similarities.
    """

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, first_embeddings: Tensor, second_embeddings: Tensor) -> Tensor:
        """Computes the mean loss of identifying each row's positive among all other rows of both batches.

        Args:
            first_embeddings: A batch of shape (N, D).
            second_embeddings: A batch of shape (N, D). Rows with the same index are a positive pair.
        """
        embeddings = F.normalize(torch.cat([first_embeddings, second_embeddings]), dim=1)
        indices = torch.arange(len(embeddings), device=embeddings.device)
        logits = (embeddings / self.temperature) @ embeddings.T
        logits = logits.masked_fill(indices[:, None] == indices, -torch.inf)
        return F.cross_entropy(logits, indices.roll(len(first_embeddings)))
