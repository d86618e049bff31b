"""Helpers for running a model on a trial's device and in its precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from viewsmith.core.trial import Compute

# Only PyTorch's CUDA allocator has an exception type for this. cuDNN, cuBLAS and the CPU raise RuntimeError.
OUT_OF_MEMORY_PATTERN = re.compile(
    "out of memory|ALLOC(ATION)?_FAILED|unable to find an engine|cusolverDnCreate|can't allocate memory"
)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Returns whether an error reports a failed memory allocation on any device.

    Args:
        error: An error that PyTorch raised.
    """
    return bool(OUT_OF_MEMORY_PATTERN.search(str(error)))


def enable_autocast(compute: Compute) -> torch.autocast:
    """Returns a context manager that runs forward passes in the trial's precision.

    Args:
        compute: The device and the precision.
    """
    return torch.autocast(compute.device, torch.bfloat16, enabled=compute.precision == "bfloat16")


def move_to_device(model: nn.Module, compute: Compute) -> None:
    """Moves a model to the trial's device, in channels-last layout.

    Args:
        model: The model, which is changed in place.
        compute: The target device.
    """
    model.to(compute.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def seed_initialization(seed: int) -> Iterator[None]:
    """Seeds the CPU's random generator within the block, and restores its state afterward.

    Weights are initialized on the CPU, so that a seed gives the same network on every device.

    Args:
        seed: The generator's seed.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
