"""The downstream loss around the trained weights, along filter-normalized directions (Li et al. 2018)."""

import hashlib
import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.augment.views import convert_to_unit_range, normalize_images
from viewsmith.configuration.stages import Landscape
from viewsmith.core.policy import Normalization
from viewsmith.core.storage import Array, read_arrays_or_empty, write_arrays
from viewsmith.core.trial import TRAINING_VERSION
from viewsmith.experiments.context import StageContext
from viewsmith.models.backbones import build_backbone
from viewsmith.models.classifier import build_classifier
from viewsmith.training.device_utils import move_to_device
from viewsmith.training.workload import INFERENCE_WORK

# Sharpness is measured on a ring of its own, so that it depends on neither the grid's steps nor its span.
SHARPNESS_RADIUS = 0.25
SHARPNESS_POINT_COUNT = 8

# An offset for each weight tensor, by parameter name.
Direction = dict[str, Tensor]


def trace_landscape(
    context: StageContext, weights: Mapping[str, Array], normalization: Normalization, grid: Landscape
) -> dict[str, Array]:
    """Evaluates a classifier's training loss on a grid. Each finished row is stored, so that it can resume.

    Args:
        context: The context with the full settings.
        weights: The classifier's state dict.
        normalization: The input normalization with which the classifier was trained.
        grid: The config's `landscape` section.

    Returns:
        `loss` (steps × steps), its axes `alpha` and `beta`, and the scalars `center_loss` and `sharpness`.
    """
    data = context.factory.data
    backbone = build_backbone(context.factory.backbone, normalization.channels, data.image_size)
    model = build_classifier(backbone, len(data.classes))
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    generator = torch.Generator().manual_seed(0)
    loader = context.trainer.get_loader("train").select_labeled()
    image_indices = torch.randperm(len(loader), generator=generator)[: grid.images]
    batches = [
        (normalize_images(convert_to_unit_range(images), normalization), labels)
        for images, labels in map(loader.load_batch, image_indices.split(loader.chunk_size))
    ]
    move_to_device(model, context.factory.compute)
    compute_loss = build_loss_function(
        model, batches, draw_random_direction(model, generator), draw_random_direction(model, generator)
    )

    axis = np.linspace(-grid.span / 2, grid.span / 2, grid.steps)
    key = _compute_key(context, weights, normalization, grid)
    path = context.runner.checkpoints.get_artifact_path("landscape", key)
    rows = list(read_arrays_or_empty(path).get("loss", ()))
    point_work = len(image_indices) * INFERENCE_WORK
    context.runner.progress.set_remaining_work((grid.steps - len(rows)) * grid.steps * point_work)
    for alpha in axis[len(rows) :].tolist():
        row = []
        for beta in axis.tolist():
            row.append(compute_loss(alpha, beta))
            context.runner.progress.add_completed_work(point_work)
        rows.append(row)
        write_arrays({"loss": rows}, path)
    center_loss = compute_loss(0, 0)
    ring_losses = [
        compute_loss(SHARPNESS_RADIUS * math.cos(angle), SHARPNESS_RADIUS * math.sin(angle))
        for angle in np.arange(SHARPNESS_POINT_COUNT) * 2 * math.pi / SHARPNESS_POINT_COUNT
    ]
    return {
        "loss": np.array(rows),
        "alpha": axis,
        "beta": axis,
        "center_loss": np.array(center_loss),
        "sharpness": np.array(np.max(ring_losses) - center_loss),
    }


def _compute_key(
    context: StageContext, weights: Mapping[str, Array], normalization: Normalization, grid: Landscape
) -> str:
    """Hashes everything that a stored landscape depends on."""
    settings = (
        TRAINING_VERSION,
        context.factory.compute,
        context.factory.data.compute_fingerprint(["train"]),
        context.factory.backbone.name,
        context.factory.backbone.code_fingerprint,
        normalization,
        grid,
    )
    digest = hashlib.sha256(repr(settings).encode())
    for name in sorted(weights):
        digest.update(weights[name].tobytes())
    return digest.hexdigest()[:32]


def draw_random_direction(model: nn.Module, generator: torch.Generator) -> Direction:
    """Draws a Gaussian direction in which each filter has the norm of the model's filter.

    Args:
        model: The trained network.
        generator: A CPU generator.

    Returns:
        The direction. It leaves out biases and batch norm, whose perturbation can make the loss NaN.
    """
    direction = {}
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            noise = F.normalize(torch.randn(len(weight), weight[0].numel(), generator=generator), dim=1)
            norms = weight.detach().flatten(1).norm(dim=1, keepdim=True)
            direction[name] = (noise.to(norms.device) * norms).view(weight.shape)
    return direction


def build_loss_function(
    model: nn.Module,
    batches: list[tuple[Tensor, Tensor]],
    alpha_direction: Direction,
    beta_direction: Direction,
) -> Callable[[float, float], float]:
    """Builds the mean cross-entropy as a function of the steps along two directions.

    The loss is computed in float32 on every device, because sharpness is a small difference of losses.

    Args:
        model: The trained classifier, which is put into evaluation mode.
        batches: Normalized images and their labels, on the model's device.
        alpha_direction: The direction of the first step.
        beta_direction: The direction of the second step.

    Returns:
        A function of `alpha` and `beta` that leaves the model's weights unchanged.
    """
    trained_weights = dict(model.eval().named_parameters())
    image_count = sum(len(labels) for _, labels in batches)

    @torch.no_grad()
    def compute_loss(alpha: float, beta: float) -> float:
        weights = {
            name: trained_weights[name].add(offset, alpha=alpha).add_(beta_direction[name], alpha=beta)
            for name, offset in alpha_direction.items()
        }
        losses = [
            F.cross_entropy(torch.func.functional_call(model, weights, images), labels, reduction="sum")
            for images, labels in batches
        ]
        return torch.stack(losses).sum().item() / image_count

    return compute_loss
