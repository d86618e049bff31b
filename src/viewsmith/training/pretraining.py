"""The objective and the batches for the self-supervised training of a backbone."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import torch.nn.functional as F
from torch import Tensor, nn

from viewsmith.augment.views import ViewGenerator
from viewsmith.core.errors import UserError
from viewsmith.core.policy import PolicySpec, ViewGroup
from viewsmith.core.seeds import derive_seed
from viewsmith.core.trial import Compute, Pretraining, Trial
from viewsmith.methods.base import Method, get_method_class
from viewsmith.models.base import Backbone
from viewsmith.training.device_utils import enable_autocast, seed_initialization
from viewsmith.training.loop import TrainingSpec
from viewsmith.training.schedules import Schedule, build_schedule
from viewsmith.training.split_loader import SplitLoader
from viewsmith.training.steps import OptimizerConfig

# The batch size at which a method's `learning_rate` applies unscaled.
REFERENCE_BATCH_SIZE = 128
# Below these values of `compute_normalized_std`, a network counts as collapsed. Features are checked too,
# because a head's batch norm can amplify the small variance that remains in collapsed features.
MIN_PROJECTION_STD = 0.1
MIN_FEATURE_STD = 0.01


class PretrainingObjective(nn.Module):
    """Maps views to a method's loss. It is independent of the policy, so all policies share a CUDA graph.

    Args:
        method: The backbone with the method's heads and loss.
        compute: The precision of the forward pass.
        view_copy_count: The number of identical views that each input view represents.
    """

    def __init__(self, method: Method, compute: Compute, view_copy_count: int) -> None:
        super().__init__()
        self.method = method
        self._compute = compute
        self._view_copy_count = view_copy_count
        self._latest_outputs: dict[str, Tensor] = {}

    def forward(self, *views: Tensor) -> Tensor:
        """Computes the loss in float32.

        Args:
            *views: A batch of normalized N×C×H×W images per view.
        """
        with enable_autocast(self._compute):
            outputs = self.method(list(views))
        outputs = {
            name: [tensor.float() for tensor in tensors] * self._view_copy_count
            for name, tensors in outputs.items()
        }
        # The replay of a CUDA graph skips this line, but writes to the same tensors.
        self._latest_outputs = {name: outputs[name][0].detach() for name in ("features", "projections")}
        return self.method.loss(outputs)

    def is_collapsed(self) -> bool:
        """Returns whether the features or the projections of the latest batch were nearly constant."""
        return (
            compute_normalized_std(self._latest_outputs["projections"]) < MIN_PROJECTION_STD
            or compute_normalized_std(self._latest_outputs["features"]) < MIN_FEATURE_STD
        )


def build_pretraining_spec(backbone: Backbone, trial: Trial, train_loader: SplitLoader) -> TrainingSpec:
    """Builds a method's heads on a backbone, and the spec that trains them.

    Args:
        backbone: The backbone, which becomes part of the objective.
        trial: A trial with a pretraining.
        train_loader: The whole training split.

    Raises:
        UserError: If the method does not accept the policy's number of views.
    """
    pretraining = trial.pretraining
    assert pretraining, "trial.pretraining must not be None"
    with seed_initialization(derive_seed(trial.seed, "heads")):
        method = get_method_class(pretraining.method)(backbone, *filter(None, [pretraining.task]))
    loader = train_loader.select_subset(pretraining.subset, trial.seed)
    policy, view_copy_count = pretraining.policy, 1
    view_count = _count_views(method, pretraining)
    if policy.has_identical_views:  # One forward pass then serves all views.
        policy, view_copy_count = policy.model_copy(update={"views": (ViewGroup(count=1),)}), view_count
    optimizer, schedule = _build_method_schedule(method, pretraining)
    return TrainingSpec(
        graph_key=(trial.backbone, pretraining.method, pretraining.task, view_copy_count),
        objective=PretrainingObjective(method, trial.compute, view_copy_count),
        optimizer=optimizer,
        learning_rate_schedule=schedule,
        iterate_batches=lambda start_step: islice(
            _iterate_view_batches(policy, pretraining, loader, trial.seed, start_step),
            trial.pretrained_step_count - start_step,
        ),
        seed=derive_seed(trial.seed, "pretrain steps"),
        step_count=pretraining.steps,
        steps_per_epoch=len(loader) / pretraining.batch_size,
    )


def compute_normalized_std(embeddings: Tensor) -> float:
    """Computes lightly's `std_of_l2_normalized`, scaled to 1 for a uniform distribution on the sphere.

    lightly's function is not used because its module imports pyplot.

    Args:
        embeddings: An N × D matrix with a row per image.
    """
    return F.normalize(embeddings, dim=1).std(dim=0).mean().item() * math.sqrt(embeddings.shape[1])


def _count_views(method: Method, pretraining: Pretraining) -> int:
    view_count = sum(group.count for group in pretraining.policy.views)
    if view_count not in method.view_counts:
        qualifier = "at least " if len(method.view_counts) > 1 else ""
        raise UserError(
            f"The policy makes {view_count} views, and {pretraining.method} takes {qualifier}"
            f'{method.view_counts.start}. Remove "views" from the policy to get the views of the method.'
        )
    return view_count


def _iterate_view_batches(
    policy: PolicySpec, pretraining: Pretraining, loader: SplitLoader, seed: int, start_step: int
) -> Iterator[Sequence[Tensor]]:
    """Yields the views of every step. Each chunk has its own seed, so a training can resume at any step."""
    batch_size = pretraining.batch_size
    first_chunk_index, skipped_step_count = divmod(start_step, loader.count_chunk_steps(batch_size))
    order_seed = derive_seed(seed, "order")
    chunks = loader.iterate_shuffled_chunks(batch_size, pretraining.steps, order_seed, first_chunk_index)
    for chunk_index, indices in enumerate(chunks, first_chunk_index):
        view_seed = derive_seed(seed, f"views {chunk_index}")
        view_generator = ViewGenerator(policy, view_seed, loader.labels.device, loader.image_size)
        views = view_generator.generate_network_inputs(
            loader.load_frames(indices) if policy.has_crops else loader.load_batch(indices)[0]
        )
        yield from zip(*(view.split(batch_size)[skipped_step_count:] for view in views), strict=True)
        skipped_step_count = 0


def _build_method_schedule(method: Method, pretraining: Pretraining) -> tuple[OptimizerConfig, Schedule]:
    published_name, learning_rate = method.published_optimizer
    if pretraining.optimizer != "thesis":
        learning_rate = method.learning_rate * math.sqrt(pretraining.batch_size / REFERENCE_BATCH_SIZE)
    peak_learning_rate = pretraining.learning_rate or learning_rate
    return build_schedule(pretraining, peak_learning_rate, OptimizerConfig(published_name))
