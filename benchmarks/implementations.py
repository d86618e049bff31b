"""Times one phase of a trial, in viewsmith or in the plain loop."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import plain_loop
from viewsmith.configuration.cells import Cell
from viewsmith.data.images import Split, resize_all_to_square
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.checkpoints import CheckpointManager
from viewsmith.execution.streams import ExecutionStream, run_round_robin
from viewsmith.experiments.context import open_stage_context
from viewsmith.methods.base import get_method_class
from viewsmith.metrics.probes import RidgeProbe
from viewsmith.models.backbones import build_backbone
from viewsmith.training.finetuning import build_finetuning_spec
from viewsmith.training.loop import run_training_loop
from viewsmith.training.pretraining import build_pretraining_spec

# In steps or epochs. It exceeds every timed length, so that data loaders prefetch as in mid-training.
SCHEDULE_LENGTH = 10_000


class Phase(NamedTuple):
    """One phase of a trial.

    Attributes:
        kind: What the phase does.
        backbone: The backbone's name.
        image_size: The edge length of the network's input in pixels.
        method: The pretraining method.
        batch_size: The number of images per step.
        original_size: The edge length of the images that views are cropped from, or 0 for `image_size`.
    """

    kind: Literal["pretrain", "finetune", "probe"]
    backbone: str
    image_size: int
    method: str = "nnclr"
    batch_size: int = 32
    original_size: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        """The trial settings. The thesis's backbone also uses the thesis's optimizer and views."""
        pretrain = {"optimizer": "thesis", "swav_views": "thesis"} if self.backbone == "thesis" else {}
        return {"backbone": self.backbone, "pretrain": pretrain}


class Workload(NamedTuple):
    """A phase, its prepared dataset, and the numbers of untimed and timed steps."""

    phase: Phase
    data_path: Path
    warmup_step_count: int
    timed_step_count: int


class Timing(NamedTuple):
    """The steady-state time per image, and the extra time of building, loading and graph capture."""

    seconds_per_image: float
    setup_seconds: float = 0


def time_viewsmith(workload: Workload, settings: dict[str, Any], use_all_streams: bool) -> Timing:
    """Times a phase in viewsmith.

    Args:
        workload: What to time.
        settings: Further trial settings, such as the device.
        use_all_streams: Whether every execution stream runs a training, as in a search.
    """
    phase = workload.phase
    get_method_class(phase.method)  # Neither implementation's imports are timed.
    with open_stage_context(phase.settings | settings, workload.data_path) as context:
        factory, trainer = context.factory, context.trainer
        streams = trainer.streams if use_all_streams else trainer.streams[:1]
        cell = Cell("bench", phase.method, phase.batch_size)
        if phase.kind == "probe":
            trial_groups = [[factory.build_trial(cell, None, 0, factory.build_held_out_scoring(0))]]
            return _time_probe(workload, lambda: list(trainer.train_groups(trial_groups)))
        policy = factory.build_default_policy(phase.method)
        scoring = factory.build_held_out_scoring(SCHEDULE_LENGTH)
        trial = factory.build_trial(cell, policy, 0, scoring, SCHEDULE_LENGTH)

        def run_steps(stream: ExecutionStream) -> Generator[bool, None, None]:
            # Checkpoints are written as in a trial. The unique key prevents resuming from another timing's.
            checkpoints = CheckpointManager(
                workload.data_path.parent, uuid.uuid4().hex, trial.pretrained_step_count
            )
            backbone, loader = build_backbone(trial.backbone), trainer.get_loader("train")
            if phase.kind == "pretrain":
                spec = build_pretraining_spec(backbone, trial, loader)
            else:
                spec = build_finetuning_spec(backbone, len(factory.data.classes), trial, loader)
            return (True for _ in run_training_loop(spec, stream, lambda: None, checkpoints))

        return _time_steps(workload, run_round_robin([run_steps] * len(streams), streams), len(streams))


def time_plain_loop(workload: Workload, loop: plain_loop.PlainLoop, thread_count: int) -> Timing:
    """Times a phase in the plain loop.

    Args:
        workload: What to time.
        loop: The loop's settings.
        thread_count: The number of PyTorch threads.
    """
    torch.set_num_threads(thread_count)
    torch.backends.cudnn.benchmark = loop.channels_last
    phase, data = workload.phase, PreparedData(workload.data_path)
    train = data.read_split("train")
    originals = Split(
        resize_all_to_square(train.images, phase.original_size or phase.image_size), train.labels
    )

    def run_probe() -> None:
        backbone = _build_plain_model(phase)
        features, queries = (
            loop.extract_features(backbone, split) for split in (train, data.read_split("test"))
        )
        labels = torch.from_numpy(train.labels).to(loop.device)
        RidgeProbe([(features, labels)], len(data.classes)).predict_scores(queries).argmax(dim=1).tolist()

    def run_steps() -> Iterator[None]:
        model = _build_plain_model(phase, len(data.classes))
        if phase.kind == "finetune":
            yield from loop.finetune(model, train, SCHEDULE_LENGTH)
            return
        is_thesis = phase.backbone == "thesis"
        published = (torch.optim.Adam, 1e-3) if phase.method == "swav" else (torch.optim.SGD, 0.06)
        optimizer_class, learning_rate = published if is_thesis else (torch.optim.AdamW, 1e-3)
        transform = plain_loop.build_view_transform(phase.method, phase.image_size, is_thesis)
        dataset = plain_loop.InMemoryDataset(originals, transform)
        optimizer = optimizer_class(model.to(loop.device).parameters(), learning_rate)
        yield from loop.pretrain(model, optimizer, dataset, phase.batch_size, SCHEDULE_LENGTH)

    return _time_probe(workload, run_probe) if phase.kind == "probe" else _time_steps(workload, run_steps())


def count_flops_per_image(phase: Phase) -> float:
    """Counts the floating-point operations of the plain loop's convolutions and matrix products.

    Args:
        phase: The phase to count.
    """
    model, view_sizes = _build_plain_model(phase), [phase.image_size] * 2
    if (phase.method, phase.backbone) == ("swav", "thesis"):
        view_sizes = [24, 24, 8, 8, 8, 8]
    views = [torch.randn(2, 3, size, size) for size in view_sizes]
    with FlopCounterMode(display=False) as counter:
        output = model(views if phase.kind == "pretrain" else views[0])
        if phase.kind != "probe":
            output.sum().backward()
    return counter.get_total_flops() / 2


def measure_peak_flop_rate(device: str, precision: str, thread_count: int) -> float:
    """Measures the floating-point operations per second of a large matrix product.

    Args:
        device: `cpu` or `cuda`.
        precision: The name of a torch dtype.
        thread_count: The number of PyTorch threads.
    """
    torch.set_num_threads(thread_count)
    size = 8192 if device == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, precision))
    return 2 * size**3 / min(_measure_device_seconds(lambda: matrix.mm(matrix)) for _ in range(6))


def _build_plain_model(phase: Phase, class_count: int = 10) -> nn.Module:
    if phase.kind == "pretrain":
        return plain_loop.build_model(phase.method, phase.backbone)
    if phase.kind == "finetune":
        return plain_loop.build_classifier(phase.backbone, class_count)
    return plain_loop.BACKBONES[phase.backbone]()


def _time_steps(workload: Workload, steps: Iterator[object], stream_count: int = 1) -> Timing:
    def time_next_steps(step_count: int) -> float:
        return _measure_device_seconds(lambda: deque(islice(steps, step_count * stream_count), maxlen=0))

    warmup_seconds = time_next_steps(workload.warmup_step_count)
    step_seconds = time_next_steps(workload.timed_step_count) / workload.timed_step_count
    setup_seconds = max(0.0, warmup_seconds - workload.warmup_step_count * step_seconds)
    return Timing(step_seconds / stream_count / workload.phase.batch_size, setup_seconds)


def _time_probe(workload: Workload, run_probe: Callable[[], object]) -> Timing:
    split_sizes = PreparedData(workload.data_path).sizes
    run_probe()  # Warm-up.
    return Timing(_measure_device_seconds(run_probe) / (split_sizes["train"] + split_sizes["test"]))


def _measure_device_seconds(function: Callable[[], object]) -> float:
    """Returns the wall time of a call, including the CUDA kernels that it launches."""

    def read_clock() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start_time = read_clock()
    function()
    return read_clock() - start_time
