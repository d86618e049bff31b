"""Produces the backbone that a group of trials evaluates: initialized, pretrained, or loaded from a file."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from viewsmith.core.seeds import derive_seed
from viewsmith.core.storage import read_arrays_or_empty, write_arrays
from viewsmith.core.trial import Status, Trial
from viewsmith.models.backbones import build_backbone
from viewsmith.models.base import Backbone
from viewsmith.training.artifacts import dump_weights, restore_weights
from viewsmith.training.device_utils import move_to_device, seed_initialization
from viewsmith.training.environment import TrainingEnvironment
from viewsmith.training.loop import TrainingHistory, create_snapshot, run_training_loop
from viewsmith.training.pretraining import PretrainingObjective, build_pretraining_spec
from viewsmith.training.protocols import Stepwise, Stream
from viewsmith.training.workload import compute_step_work


class PretrainedBackbone(NamedTuple):
    """A backbone after its pretraining.

    Attributes:
        backbone: The network, on the training device.
        history: The pretraining's losses and step count, which are empty without pretraining.
        is_collapsed: Whether the network maps all images to nearly the same output.
    """

    backbone: Backbone
    history: TrainingHistory
    is_collapsed: bool

    @property
    def status(self) -> Status:
        """The status of the pretraining."""
        return "diverged" if self.history.diverged else "collapsed" if self.is_collapsed else "ok"


def pretrain_backbone(
    trials: Sequence[Trial], environment: TrainingEnvironment, stream: Stream
) -> Stepwise[PretrainedBackbone]:
    """Pretrains a backbone, unless an artifact holds it, and saves it if one of the trials keeps it.

    Args:
        trials: Trials that differ only in their scoring.
        environment: The dataset, the device and the storage.
        stream: The stream to train on.

    Returns:
        The backbone, which the stream's next pretraining may overwrite.
    """
    trial, data, storage = trials[0], environment.data, environment.storage
    with seed_initialization(derive_seed(trial.seed, "backbone")):
        backbone = build_backbone(trial.backbone, data.normalization.channels, data.image_size)
    artifact_path = storage.get_backbone_artifact_path(trial)
    saves_artifact = any(member.keep == "backbone" for member in trials)
    if not trial.pretraining:
        if saves_artifact:
            write_arrays(dump_weights(backbone), artifact_path)
        move_to_device(backbone, environment.compute)
        return PretrainedBackbone(backbone, TrainingHistory(), is_collapsed=False)
    if artifact := read_arrays_or_empty(artifact_path):
        restore_weights(backbone, artifact)
        move_to_device(backbone, environment.compute)
        return PretrainedBackbone(backbone, TrainingHistory.pop_from(artifact), bool(artifact["collapsed"]))

    spec = build_pretraining_spec(backbone, trial, environment.get_loader("train"))
    checkpoints = storage.get_pretraining_manager(trial)
    report_step = partial(environment.report_work, compute_step_work(trial.pretraining))
    training_step, history = yield from run_training_loop(spec, stream, report_step, checkpoints)
    if trial.pretraining.stop and not history.diverged:
        write_arrays(create_snapshot(training_step, history), checkpoints.rung_checkpoint_path)
    objective = cast(PretrainingObjective, training_step.objective)
    backbone, is_collapsed = objective.method.backbone, objective.is_collapsed()
    if saves_artifact:
        write_arrays(
            dump_weights(backbone) | history.to_arrays() | {"collapsed": is_collapsed}, artifact_path
        )
    return PretrainedBackbone(backbone, history, is_collapsed)
