"""Transformation prediction (Gidaris et al. 2018; Pal, Nallamothe and Savvides)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.core.pretext_tasks import PretextTask, TransformParams
from viewsmith.methods.base import Method, Outputs
from viewsmith.models.base import Backbone


class TransformationPrediction(Method):
    """Classifies which of a task's transforms was applied to an image.

    `embed` applies every transform to every image, so it returns `task.transform_count` rows per image.

    Args:
        backbone: The network to pretrain.
        task: The transforms to distinguish.
    """

    learning_rate = 3e-3
    view_counts = range(1, 2)

    def __init__(self, backbone: Backbone, task: PretextTask) -> None:
        super().__init__(backbone)
        self.task = task
        self.head = nn.Linear(backbone.features, task.transform_count)

    def embed(self, images: Tensor) -> dict[str, Tensor]:
        features = self.backbone(apply_transformations(images, self.task))
        return {"features": features, "projections": self.head(features)}

    def loss(self, outputs: Outputs) -> Tensor:
        (logits,) = outputs["projections"]
        batch_size = len(logits) // self.task.transform_count
        return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device) // batch_size)


def apply_transformations(images: Tensor, task: PretextTask) -> Tensor:
    """Applies every transform of a task to a whole batch.

    Args:
        images: Square images of shape (N, C, H, W).
        task: The transforms to apply.

    Returns:
        The transformed batches, concatenated in the order of `task.list_transform_params`.
    """
    image_size = images.shape[-1]
    transforms = task.list_transform_params(image_size)
    margin, _, crop_size, _ = transforms[0]
    if task.added:
        # Reflection padding lets the windows grow by the margin, so that the images keep their size.
        shards = F.pad(images, [margin] * 4, "reflect").tensor_split(task.added + 1)
        images = torch.cat(
            [
                _apply_transform(shard, TransformParams(top, left, size + 2 * margin, turns), image_size)
                for shard, (top, left, size, turns) in zip(shards, transforms, strict=False)
            ]
        )
    batches = [_apply_transform(images, params, crop_size) for params in transforms]
    return torch.cat(batches).contiguous(memory_format=torch.channels_last)


def _apply_transform(images: Tensor, params: TransformParams, output_size: int) -> Tensor:
    crops = images[..., *params.window]
    if params.size != output_size:
        crops = F.interpolate(crops, output_size, mode="bilinear")
    return crops.rot90(params.quarter_turns, (2, 3))
