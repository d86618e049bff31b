"""Classifiers on frozen features. Each reads its training features once, block by block."""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from viewsmith.core.metric import Block

# The penalties apply per standardized feature, so that one grid serves every backbone.
RIDGE_PENALTIES = torch.logspace(-3, 2, 11, dtype=torch.float64)
KNN_NEIGHBOR_COUNT = 20
KNN_TEMPERATURE = 0.1


class RidgeProbe:
    """Ridge regression from standardized features to one-hot labels, solved in closed form.

    Args:
        blocks: The training features and their labels.
        class_count: The number of classes.
        class_weights: The weight of every class, with a mean of 1 over the images. None weights all equally.

    Attributes:
        penalty: The ridge penalty that generalized cross-validation selected.
    """

    def __init__(
        self, blocks: Iterable[Block], class_count: int, class_weights: Tensor | None = None
    ) -> None:
        statistics = _SufficientStatistics(blocks, class_count, class_weights)
        image_count, feature_count = statistics.image_count, len(statistics.origin)
        self._class_weights = class_weights
        self._image_count = image_count
        self._prior = statistics.class_sizes / image_count
        offset = statistics.class_sums.sum(dim=0) / image_count
        self._mean = statistics.origin + offset
        feature_variances = (statistics.square_sums - image_count * offset.square()) / (image_count - 1)
        self._scale = feature_variances.clamp(min=1e-12).sqrt()
        eigenvalues, self._eigenvectors = statistics.decompose_scatter(offset, self._scale)
        centered_class_sums = statistics.class_sums - statistics.class_sizes[:, None] * offset
        correlations = self._eigenvectors.T @ (centered_class_sums / self._scale).T

        penalties = feature_count * RIDGE_PENALTIES.to(offset.device)
        inverses = 1 / (eigenvalues + penalties[:, None])
        explained_squares = (inverses * (2 - eigenvalues * inverses)) @ correlations.square().sum(dim=1)
        residual_squares = image_count * (1 - self._prior.square().sum()) - explained_squares
        degrees_of_freedom = image_count - 1 - (eigenvalues * inverses).sum(dim=1)
        best_index = (residual_squares / degrees_of_freedom.square()).argmin()
        self.penalty = penalties[best_index]
        self._inverse_eigenvalues = inverses[best_index]
        self._coefficients = self._eigenvectors @ (self._inverse_eigenvalues[:, None] * correlations)

    def predict_scores(self, features: Tensor) -> Tensor:
        """Computes N × classes scores.

        Args:
            features: The N × D features of any images.
        """
        return self._standardize_features(features) @ self._coefficients + self._prior

    def predict_left_out_scores(
        self, features: Tensor, labels: Tensor, groups: Tensor | None = None
    ) -> Tensor:
        """Computes N × classes scores of training images, each from a fit to all images outside its group.

        Args:
            features: The N × D features of training images that make up whole groups.
            labels: Their labels.
            groups: Their group indices, on the CPU. None puts every image in its own group.
        """
        standardized, targets = self._standardize_features(features), F.one_hot(labels, len(self._prior))
        residuals = targets - self._prior - standardized @ self._coefficients
        # The hat matrix is factors @ factors.T, with its columns scaled by the images' weights.
        factors = standardized @ self._eigenvectors * self._inverse_eigenvalues.sqrt()
        factors = F.pad(factors, (0, 1), value=self._image_count**-0.5)
        weighted = factors if self._class_weights is None else factors * self._class_weights[labels, None]
        groups, order = (torch.arange(len(labels)) if groups is None else groups).sort(stable=True)
        _, group_indices, group_sizes = groups.unique_consecutive(return_inverse=True, return_counts=True)
        for group_size in group_sizes.unique().tolist():
            rows = order[group_sizes[group_indices] == group_size].view(-1, group_size).to(features.device)
            residuals[rows] = _solve_left_out_residuals(factors[rows], weighted[rows].mT, residuals[rows])
        return targets - residuals

    def _standardize_features(self, features: Tensor) -> Tensor:
        return (features - self._mean).div_(self._scale)


def _solve_left_out_residuals(left_factor: Tensor, right_factor: Tensor, residuals: Tensor) -> Tensor:
    """Solves (I − left_factor @ right_factor) x = residuals for a batch of groups of equal size."""
    _, group_size, rank = left_factor.shape
    identity = torch.eye(min(group_size, rank), dtype=left_factor.dtype, device=left_factor.device)
    if group_size <= rank:
        return torch.linalg.solve(identity - left_factor @ right_factor, residuals)
    # The Woodbury identity gives a smaller system.
    correction = torch.linalg.solve(identity - right_factor @ left_factor, right_factor @ residuals)
    return residuals + left_factor @ correction


class _SufficientStatistics:
    """The weighted sums that determine a ridge fit, relative to `origin` to avoid cancellation."""

    def __init__(self, blocks: Iterable[Block], class_count: int, class_weights: Tensor | None) -> None:
        self.image_count = 0
        # While there are fewer images than features, the rows are stored instead of their Gram matrix.
        self._gram: Tensor | None = None
        self._weighted_rows: list[Tensor] = []
        self._weight_roots: list[Tensor] = []
        for features, labels in blocks:
            if not self.image_count:
                self.origin = features.mean(dim=0)
                self.square_sums = torch.zeros_like(self.origin, dtype=torch.float64)
                self.class_sizes = self.square_sums.new_zeros(class_count)
                self.class_sums = self.square_sums.new_zeros(class_count, len(self.origin))
            self._add_block(features - self.origin, labels, class_weights)

    def decompose_scatter(self, offset: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the eigenvalues and eigenvectors of the standardized scatter matrix. Call it only once."""
        if self._gram is None:
            standardized = (torch.cat(self._weighted_rows) - torch.cat(self._weight_roots) * offset) / scale
            eigenvalues, left_vectors = torch.linalg.eigh(standardized @ standardized.T)
            is_positive = eigenvalues > 1e-8 * len(self.origin)
            eigenvalues = eigenvalues[is_positive]
            return eigenvalues, standardized.T @ left_vectors[:, is_positive] / eigenvalues.sqrt()
        scatter = self._gram.addr_(offset, offset, alpha=-self.image_count).div_(scale).div_(scale[:, None])
        eigenvalues, eigenvectors = torch.linalg.eigh(scatter)
        return eigenvalues.clamp(min=0), eigenvectors

    def _add_block(self, rows: Tensor, labels: Tensor, class_weights: Tensor | None) -> None:
        self.image_count += len(rows)
        weights = self.square_sums.new_ones(len(rows)) if class_weights is None else class_weights[labels]
        weight_roots = weights.sqrt()[:, None]
        rows = rows if class_weights is None else rows * weight_roots.to(rows.dtype)
        double_rows = rows.double()
        self.class_sizes.index_add_(0, labels, weights)
        self.class_sums.index_add_(
            0, labels, double_rows if class_weights is None else double_rows * weight_roots
        )
        self.square_sums += double_rows.square_().sum(dim=0)
        self._weight_roots.append(weight_roots)
        self._weighted_rows.append(rows)
        if self.image_count >= len(self.origin):
            if self._gram is None:
                self._gram = self.square_sums.new_zeros(len(self.origin), len(self.origin))
            self._weight_roots.clear()
            while self._weighted_rows:  # The product of one block is precise enough in float32.
                block = self._weighted_rows.pop()
                self._gram += block.T @ block


def compute_knn_votes(
    blocks: Iterable[Block], class_count: int, query_blocks: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Computes the votes of lightly's `knn_predict` without holding all training features in memory.

    Args:
        blocks: The training features and their labels.
        class_count: The number of classes.
        query_blocks: The features of the images to classify, as N × D blocks.

    Yields:
        For each query block, N × classes votes that sum to 1 per image.
    """
    query_blocks = [F.normalize(queries, dim=1) for queries in query_blocks]
    neighbors = [(queries[:, :0], queries[:, :0].long()) for queries in query_blocks]
    for features, labels in blocks:
        normalized_features = F.normalize(features, dim=1)
        for index, queries in enumerate(query_blocks):
            candidates = _select_neighbors(queries @ normalized_features.T, labels.expand(len(queries), -1))
            neighbors[index] = _select_neighbors(
                *(torch.cat(pair, 1) for pair in zip(neighbors[index], candidates, strict=True))
            )
    for similarities, neighbor_labels in neighbors:
        weights = (similarities / KNN_TEMPERATURE).exp()
        votes = weights.new_zeros(len(neighbor_labels), class_count).scatter_add_(1, neighbor_labels, weights)
        yield F.normalize(votes, p=1, dim=1)


def _select_neighbors(similarities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    top_similarities, indices = similarities.topk(min(KNN_NEIGHBOR_COUNT, similarities.shape[1]), dim=1)
    return top_similarities, labels.gather(1, indices)
