"""The nearest-neighbor memory bank of NNCLR."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


# lightly's NNMemoryBankModule reads its write position on the host, which a CUDA graph cannot capture.
class MemoryBank(nn.Module):
    """A ring buffer of the most recent unit vectors, initialized with random ones.

    Args:
        size: The number of stored vectors.
        dimension: The length D of each vector.
    """

    def __init__(self, size: int, dimension: int) -> None:
        super().__init__()
        self.vectors = nn.Buffer(F.normalize(torch.randn(size, dimension), dim=1))
        self.write_count = nn.Buffer(torch.zeros((), dtype=torch.long))

    def find_nearest_neighbors(self, queries: Tensor) -> Tensor:
        """Returns the stored vector with the highest cosine similarity to each query.

        Args:
            queries: Vectors of shape (N, D).
        """
        return self.vectors.index_select(0, (queries @ self.vectors.T).max(dim=1).indices)

    def enqueue_vectors(self, vectors: Tensor) -> None:
        """Overwrites the oldest stored vectors.

        Args:
            vectors: Unit vectors of shape (N, D). Rows beyond the bank's size are ignored.
        """
        vectors = vectors[: len(self.vectors)]
        indices = (self.write_count + torch.arange(len(vectors), device=vectors.device)) % len(self.vectors)
        self.vectors.index_copy_(0, indices, vectors)
        self.write_count.add_(len(vectors))
