"""Trains a classifier's last layer from scratch with a population optimizer, on cached features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.core import interruption
from viewsmith.core.metric import BLOCK_ROW_COUNT
from viewsmith.core.seeds import derive_seed
from viewsmith.core.storage import Array
from viewsmith.core.trial import LossCurve
from viewsmith.search.populations.ant_colony import AntColonyOptimizer
from viewsmith.search.populations.genetic import GeneticOptimizer
from viewsmith.search.populations.mutation import interpolate_step_size
from viewsmith.search.populations.nsga2 import Nsga2Optimizer
from viewsmith.training.features import FeatureExtractor
from viewsmith.training.loop import CURVE_POINT_COUNT
from viewsmith.training.protocols import Stepwise
from viewsmith.training.trial_run import TrialRun

if TYPE_CHECKING:
    from viewsmith.experiments.optimizers.evaluator import LastLayer, ParetoFront


class CachedFeatures:
    """The inputs of a last layer, on which many candidate layers are scored at once.

    Args:
        features: The N × D features of the training images.
        labels: Their class indices.
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.rows = F.pad(features, (0, 1), value=1)  # The constant column is multiplied by the bias.
        self.labels = labels

    def compute_losses(self, members: Array, image_indices: Tensor | None = None) -> Array:
        """Computes the mean cross-entropy of every candidate layer, with one matrix product per block.

        Args:
            members: A row per candidate, which is its flattened classes × (D + 1) matrix with the bias last.
            image_indices: The images to score. None scores all.
        """
        weights = torch.from_numpy(members).to(self.rows.device).view(-1, self.rows.shape[1])
        image_indices = torch.arange(len(self.rows)) if image_indices is None else image_indices
        loss_sums = weights.new_zeros(len(members))
        for indices in image_indices.to(self.rows.device).split(BLOCK_ROW_COUNT):
            logits = (weights @ self.rows[indices].T).view(len(members), -1, len(indices))
            true_class_logits = logits.gather(1, self.labels[indices].expand(len(members), 1, -1))[:, 0]
            loss_sums += (logits.logsumexp(dim=1) - true_class_logits).sum(dim=1)
        return (loss_sums / len(image_indices)).numpy(force=True)


def retrain_last_layer(
    classifier: nn.Module, config: LastLayer, run: TrialRun
) -> Stepwise[tuple[LossCurve, ParetoFront]]:
    """Overwrites a classifier's last layer with the best one that a population finds.

    Args:
        classifier: A trained `nn.Sequential` that ends in a linear layer.
        config: The optimizer and its settings.
        run: The trial, which provides the training images and the seed.

    Returns:
        The training loss curve of the median candidate, and the Pareto front, which only NSGA-II has.
    """
    layers, report_work = cast(nn.Sequential, classifier), run.environment.report_work
    with torch.no_grad():
        extractor = FeatureExtractor(layers[:-1].eval(), run.train_loader, run.trial, report_work)
        features = CachedFeatures(*map(torch.cat, zip(*extractor.iterate_blocks(), strict=True)))
    layer, image_count = cast(nn.Linear, layers[-1]), len(extractor)
    generator = np.random.default_rng(derive_seed(run.trial.seed, "last layer"))
    optimizer = _build_optimizer(config, layer.out_features * (layer.in_features + 1), generator)

    median_losses = []
    for generation in range(config.generations):
        batch_indices = None
        if config.batch_size:
            batch_indices = torch.from_numpy(generator.integers(image_count, size=config.batch_size))
        losses = features.compute_losses(optimizer.members, batch_indices)
        median_losses.append(np.median(losses))
        if isinstance(optimizer, Nsga2Optimizer):
            optimizer.run_generation(np.column_stack([losses, np.square(optimizer.members).sum(axis=1)]))
        else:
            assert config.step_range, "step_range is required for all optimizers except NSGA-II"
            step_size = interpolate_step_size(config.step_range, generation / config.generations)
            optimizer.run_generation(losses, step_size)
        report_work(config.compute_generation_work(image_count))
        interruption.raise_if_interrupted()
        yield

    if isinstance(optimizer, Nsga2Optimizer):
        finalists, front = optimizer.get_pareto_front()
    else:
        finalists, front = optimizer.elites, np.empty((0, 2))
    best_weights = torch.from_numpy(finalists[features.compute_losses(finalists).argmin()]).view(
        layer.out_features, -1
    )
    layer.load_state_dict({"weight": best_weights[:, :-1], "bias": best_weights[:, -1]})
    loss_curve = _build_loss_curve(median_losses, config.batch_size or image_count, image_count)
    return loss_curve, [(loss, squared_weights) for loss, squared_weights in front.tolist()]


def _build_optimizer(
    config: LastLayer, parameter_count: int, generator: np.random.Generator
) -> Nsga2Optimizer | GeneticOptimizer | AntColonyOptimizer:
    bounds = -config.bound, config.bound
    members = generator.uniform(*bounds, (config.population, parameter_count)).astype(np.float32)
    if config.optimizer == "nsga2":
        return Nsga2Optimizer(members, generator, bounds)
    return (GeneticOptimizer if config.optimizer == "ga" else AntColonyOptimizer)(members, generator)


def _build_loss_curve(losses: Sequence[np.floating], batch_size: int, image_count: int) -> LossCurve:
    """Averages the generations' losses over at most CURVE_POINT_COUNT intervals."""
    intervals = np.array_split(losses, min(CURVE_POINT_COUNT, len(losses)))
    epochs = np.cumsum(list(map(len, intervals))) * batch_size / image_count
    return [
        (round(float(epoch), 4), round(float(interval.mean()), 5))
        for epoch, interval in zip(epochs, intervals, strict=True)
    ]
