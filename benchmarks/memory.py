"""Measures memory over many trials, and with a dataset that exceeds the memory limit."""

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path
from random import Random

import psutil

from benchmarks.context import BenchmarkContext
from benchmarks.harness import Row, create_process_pool, format_table
from viewsmith.augment.recipes import RECIPES
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.experiments.context import open_stage_context
from viewsmith.search.space import SearchSpace

MEGABYTE = 1e6
MEASURED_TRIAL_COUNTS = (20, 100, 200)
MEMORY_LIMIT_MEGABYTES = 1300
TRIAL_SETTINGS = {"backbone": "tiny", "device": "cpu"}


def measure_memory(bench: BenchmarkContext) -> Iterator[str]:
    """Runs both measurements, each in a new process.

    Args:
        bench: The images and the hardware.
    """
    with create_process_pool() as pool:
        row = pool.submit(_measure_memory_growth, bench.prepare_dataset(128, 32)).result()
    header = " | ".join(f"resident after {count} trials (MB)" for count in MEASURED_TRIAL_COUNTS)
    yield from format_table(header, [row])
    large_data_path = bench.prepare_dataset(500_000, 50_000)
    with create_process_pool() as pool:
        row = pool.submit(_run_with_memory_limit, large_data_path, bench.core_count).result()
    yield from format_table(
        "images | file (MB) | limit (MB) | peak resident (MB) | trial (s) | status", [row]
    )
    large_data_path.unlink()


def _measure_memory_growth(data_path: Path) -> Row:
    random, space = Random(0), SearchSpace.from_config(SearchConfig(), Constraints())
    resident_megabytes = []
    with open_stage_context(TRIAL_SETTINGS | {"pretrain": {"images": 64}}, data_path) as context:
        factory = context.factory
        for trial_count in range(1, max(MEASURED_TRIAL_COUNTS) + 1):
            cell = Cell("bench", random.choice(list(RECIPES)), 32)
            policy = factory.build_default_policy(cell.method).with_operators(space.draw(random), "random")
            context.run_trials([factory.build_trial(cell, policy, trial_count, factory.fitness_scoring)])
            if trial_count in MEASURED_TRIAL_COUNTS:
                resident_megabytes.append(psutil.Process().memory_info().rss / MEGABYTE)
    return resident_megabytes


def _run_with_memory_limit(data_path: Path, core_count: int) -> Row:
    # RLIMIT_DATA counts everything that a process allocates, but not the libraries that it maps.
    resource.setrlimit(resource.RLIMIT_DATA, (int(MEMORY_LIMIT_MEGABYTES * MEGABYTE),) * 2)
    with data_path.open("rb") as file:  # Evicts the file from the page cache.
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    settings = TRIAL_SETTINGS | {"pretrain": {"images": 5000}, "threads_per_trial": core_count}
    with open_stage_context(settings, data_path) as context:
        factory = context.factory
        policy = factory.build_default_policy("nnclr")
        trial = factory.build_trial(Cell("bench", "nnclr", 128), policy, 0, factory.fitness_scoring)
        (outcome,) = context.run_trials([trial])
        image_count = sum(factory.data.sizes.values())
    (peak_kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    file_size, peak_size = data_path.stat().st_size / MEGABYTE, int(peak_kibibytes) * 1024 / MEGABYTE
    return [image_count, file_size, MEMORY_LIMIT_MEGABYTES, peak_size, outcome.seconds, outcome.status]
