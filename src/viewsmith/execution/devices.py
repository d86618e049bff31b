"""Chooses the device and the precision, and configures the process for them."""

import ctypes
import os
import platform
import re
from pathlib import Path

import torch

from viewsmith.configuration.config import TrialSettings
from viewsmith.core.errors import UserError
from viewsmith.core.files import write_text_once
from viewsmith.core.trial import Compute

# Parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def choose_compute(settings: TrialSettings, results_directory: Path | None = None) -> Compute:
    """Resolves `device: auto` and `precision: auto` for this machine.

    Args:
        settings: The config's device, precision and thread count.
        results_directory: The study's output directory, which records the first automatic precision. Jobs on
            other hardware then compute the same trial keys. None records nothing.

    Raises:
        UserError: If the settings or the environment call for a GPU that PyTorch cannot use.
    """
    uses_gpu = settings.device != "cpu" and torch.cuda.is_available()
    if settings.device != "cpu" and not uses_gpu and _is_gpu_assigned():
        raise UserError(
            f"This job was given a GPU, but PyTorch cannot use it: {_diagnose_cuda_failure()}\n"
            "Repair the driver or the installation of PyTorch. To run on the CPU, set `device: cpu`."
        )
    if settings.device == "cuda" and not uses_gpu:
        raise UserError(
            "The config asks for `device: cuda`, but PyTorch finds no CUDA GPU here. To see viewsmith work "
            "on a CPU, run `make demo` (config/demo.yaml). To run this config anyway, set `device: cpu`."
        )
    device, precision = "cuda" if uses_gpu else "cpu", str(settings.precision)
    if precision == "auto":
        precision = "bfloat16" if _has_native_bfloat16(uses_gpu) else "float32"
        if results_directory:
            path = results_directory / f"precision-{device}.txt"
            precision = write_text_once(precision, path, ("float32", "bfloat16")).strip()
    return Compute.model_validate(
        {"device": device, "precision": precision, "threads": settings.threads_per_trial}
    )


def count_gpus() -> int:
    """Returns the number of visible GPUs, including those whose driver PyTorch cannot use."""
    return torch.cuda.device_count()


def configure_process(compute: Compute) -> None:
    """Sets the process-wide options of PyTorch and the memory allocator for training.

    Args:
        compute: The number of threads to use.
    """
    torch.set_flush_denormal(True)  # Weight decay produces denormal numbers, which are slow on CPUs.
    torch.set_num_threads(compute.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # TF32 would lower the precision of `precision: float32`.
    if platform.libc_ver()[0] == "glibc":
        # By default, glibc returns large tensors to the kernel and page-faults them in again on every step.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)


def _is_gpu_assigned() -> bool:
    """Returns whether SLURM or the user named a GPU, or one is visible."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return bool(re.match(r"\d|GPU-|MIG-", visible_devices)) or count_gpus() > 0


def _diagnose_cuda_failure() -> str:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        return str(error)
    return "it finds no device."


def _has_native_bfloat16(uses_gpu: bool) -> bool:
    # Emulated bfloat16 is far slower than float32.
    if uses_gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
