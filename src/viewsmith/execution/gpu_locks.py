"""Distributes jobs over a machine's GPUs. Snakemake's `gpu` resource counts GPUs, but assigns none."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout


@contextmanager
def select_least_used_gpu() -> Iterator[bool]:
    """Makes the visible GPU with the fewest jobs the current device within the block.

    Yields:
        Whether another job uses the same GPU.
    """
    # Indices are ambiguous: under SLURM or CUDA_VISIBLE_DEVICES, two jobs can call different devices 0.
    uuids = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    lock_directory = Path(tempfile.gettempdir(), f"viewsmith-gpus-{os.getuid()}")
    with acquire_gpu_lock(uuids, lock_directory) as (device_index, slot), torch.cuda.device(device_index):
        yield slot > 0


@contextmanager
def acquire_gpu_lock(device_ids: list[str], lock_directory: Path) -> Iterator[tuple[int, int]]:
    """Locks the lowest free slot of any device. The file lock is released even if the process is killed.

    Args:
        device_ids: A machine-wide identifier for every device.
        lock_directory: The directory of the lock files, which all jobs on the machine share.

    Yields:
        The device's index in `device_ids`, and the slot's index on that device.
    """
    lock_directory.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as lock_stack:
        for device_index, slot in ((index, slot) for slot in count() for index in range(len(device_ids))):
            with suppress(Timeout):
                lock_path = lock_directory / f"{device_ids[device_index]}.{slot}"
                lock_stack.enter_context(FileLock(lock_path, timeout=0))
                break
        yield device_index, slot
