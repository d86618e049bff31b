"""Checks the device before any download or training starts."""

import os
from collections.abc import Callable

from viewsmith.configuration.config import TrialSettings


def check_device(settings: TrialSettings, warn: Callable[[str], None], gpu_limit: int | None = None) -> None:
    """Checks that the configured device is usable, and warns if `auto` falls back to the CPU.

    Args:
        settings: The study's settings.
        warn: Shows a message to the user.
        gpu_limit: The value of `--resources gpu=N`, or None if it is not given.

    Raises:
        UserError: If a GPU is required or assigned, but PyTorch cannot use it.
    """
    if settings.device == "cpu":
        return
    if gpu_limit == 0:  # Snakemake would stop counting GPUs, but jobs would still use them
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from viewsmith.execution.devices import choose_compute  # torch is slow to import

    if choose_compute(settings).device == "cpu":
        warn("No CUDA GPU was found, so training runs on the CPU.")
