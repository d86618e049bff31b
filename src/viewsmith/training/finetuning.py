"""The objective and the batches for the supervised training of a classifier on a backbone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from viewsmith.core.pretext_tasks import convert_to_pixels
from viewsmith.core.seeds import derive_seed
from viewsmith.core.trial import Compute, Supervision, Trial
from viewsmith.models.base import Backbone
from viewsmith.models.classifier import build_classifier
from viewsmith.training.device_utils import enable_autocast, seed_initialization
from viewsmith.training.loop import TrainingSpec
from viewsmith.training.schedules import build_schedule
from viewsmith.training.split_loader import SplitLoader
from viewsmith.training.steps import OptimizerConfig

THESIS_WEIGHT_DECAY = 5e-4


class ClassificationObjective(nn.Module):
    """Maps a batch of images and labels to a classifier's cross-entropy.

    Args:
        classifier: The network that returns logits.
        compute: The precision of its forward pass.
    """

    def __init__(self, classifier: nn.Module, compute: Compute) -> None:
        super().__init__()
        self.classifier = classifier
        self._compute = compute

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Computes the mean cross-entropy in float32.

        Args:
            images: Normalized N×C×H×W images.
            labels: Their class indices.
        """
        with enable_autocast(self._compute):
            logits = self.classifier(images)
        return F.cross_entropy(logits.float(), labels)


def build_finetuning_spec(
    backbone: Backbone, class_count: int, trial: Trial, train_loader: SplitLoader
) -> TrainingSpec:
    """Builds a classifier on a backbone, and the spec that trains it.

    Args:
        backbone: The backbone, which becomes part of the classifier.
        class_count: The number of classes.
        trial: A trial whose scoring trains a classifier.
        train_loader: The labeled training images.
    """
    supervision = trial.scoring.resolve_supervision(len(train_loader))
    assert supervision, "trial.scoring must train a classifier"
    with seed_initialization(derive_seed(trial.seed, "classifier")):
        classifier = build_classifier(backbone, class_count, supervision.head, supervision.margin)
    adam = OptimizerConfig("adam", THESIS_WEIGHT_DECAY if supervision.optimizer == "thesis" else 0.0)
    optimizer, schedule = build_schedule(supervision, supervision.learning_rate, adam)
    return TrainingSpec(
        graph_key=(trial.backbone, class_count, supervision.head, supervision.margin),
        objective=ClassificationObjective(classifier, trial.compute),
        optimizer=optimizer,
        learning_rate_schedule=schedule,
        iterate_batches=lambda start_step: islice(
            _iterate_labeled_batches(trial, supervision, train_loader), start_step, None
        ),
        seed=derive_seed(trial.seed, "finetune steps"),
        step_count=supervision.steps,
        steps_per_epoch=len(train_loader) / supervision.batch_size,
    )


def _iterate_labeled_batches(
    trial: Trial, supervision: Supervision, loader: SplitLoader
) -> Iterator[Sequence[Tensor]]:
    batch_size, padding = supervision.batch_size, supervision.padding
    generator = Generator(loader.labels.device).manual_seed(derive_seed(trial.seed, "finetune views"))
    order_seed = derive_seed(trial.seed, "finetune order")
    for indices in loader.iterate_shuffled_chunks(batch_size, supervision.steps, order_seed):
        images, labels = loader.load_batch(indices)
        augmented_images = apply_random_crop_and_flip(images, generator, padding) if padding else images
        inputs = loader.prepare_network_input(augmented_images, trial)
        yield from zip(inputs.split(batch_size), labels.split(batch_size), strict=True)


def apply_random_crop_and_flip(images: Tensor, generator: Generator, relative_padding: int) -> Tensor:
    """Applies torchvision's padded RandomCrop and RandomHorizontalFlip, with separate draws for each image.

    Args:
        images: Square N×C×H×W images.
        generator: The random generator, on the images' device.
        relative_padding: The zero padding on every edge, in 32nds of the image size.

    Returns:
        Images of the same shape and data type.
    """
    image_count, channel_count, image_size, _ = images.shape
    padding, device = convert_to_pixels(relative_padding, image_size), images.device
    top, left = torch.randint(2 * padding + 1, (2, image_count, 1), generator=generator, device=device)
    is_flipped = torch.rand(image_count, 1, generator=generator, device=device) < 0.5
    offsets = torch.arange(image_size, device=device)
    rows, columns = top + offsets, left + torch.where(is_flipped, image_size - 1 - offsets, offsets)
    pixel_indices = rows[:, :, None] * (image_size + 2 * padding) + columns[:, None, :]
    padded_images = F.pad(images, [padding] * 4).flatten(2)
    pixel_indices = pixel_indices.view(image_count, 1, -1).expand(-1, channel_count, -1)
    return padded_images.gather(2, pixel_indices).view_as(images)
