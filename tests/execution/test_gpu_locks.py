"""The file locks that distribute jobs over GPUs."""

import subprocess
import sys

from viewsmith.execution.gpu_locks import acquire_gpu_lock

DEVICE_IDS = ["0", "1"]
LOCK_HOLDER_PROGRAM = f"""
import pathlib, sys
from viewsmith.execution.gpu_locks import acquire_gpu_lock
with acquire_gpu_lock({DEVICE_IDS}, pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_jobs_lock_different_gpus_until_all_are_in_use(tmp_path):
    with acquire_gpu_lock(DEVICE_IDS, tmp_path) as first_slot:
        with (
            acquire_gpu_lock(DEVICE_IDS, tmp_path) as second_slot,
            acquire_gpu_lock(DEVICE_IDS, tmp_path) as third_slot,
        ):
            assert (first_slot, second_slot, third_slot) == ((0, 0), (1, 0), (0, 1))
        with acquire_gpu_lock(DEVICE_IDS, tmp_path) as released_slot:
            assert released_slot == (1, 0)


def test_killed_job_releases_its_gpu_lock(tmp_path):
    command = [sys.executable, "-c", LOCK_HOLDER_PROGRAM, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with acquire_gpu_lock(DEVICE_IDS, tmp_path) as slot_before_kill:
            process.kill()
    with acquire_gpu_lock(DEVICE_IDS, tmp_path) as slot_after_kill:
        assert (slot_before_kill, slot_after_kill) == ((1, 0), (0, 0))
