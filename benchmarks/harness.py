"""Timing, Markdown tables and command-line parsing for all benchmarks. This module imports no torch."""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

REPOSITORY_ROOT = Path(__file__).parents[1]
CPU_COUNT = os.cpu_count() or 1

Row = Sequence[object]


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Creates a command-line parser.

    Args:
        description: The help text, whose line breaks are preserved.
    """
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def create_process_pool(process_count: int = 1) -> ProcessPoolExecutor:
    """Creates a pool of spawned processes, which do not inherit viewsmith's memory allocator settings.

    Args:
        process_count: The number of processes.
    """
    return ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"))


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Returns the mean wall time of a call in seconds.

    Args:
        function: The function to time.
        repeat_count: The number of calls.
    """
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        function()
    return (time.perf_counter() - start_time) / repeat_count


def measure_best_seconds(functions: Sequence[Callable[[], object]], round_count: int = 3) -> list[float]:
    """Times functions alternately, and returns the minimum for each. The first round is a warm-up.

    Args:
        functions: The functions to compare.
        round_count: The number of calls of each function.
    """
    return np.min([list(map(measure_seconds, functions)) for _ in range(round_count)], axis=0).tolist()


def format_table(header: str, rows: Iterable[Row]) -> Iterator[str]:
    """Yields the lines of a Markdown table.

    Args:
        header: The column names, separated by ` | `.
        rows: The rows. They are consumed lazily, so that each appears as soon as it is measured.
    """
    yield f"| {header} |"
    yield "|---" * (header.count("|") + 1) + "|"
    for row in rows:
        yield f"| {' | '.join(map(_format_value, row))} |"
    yield ""


def print_table(header: str, rows: Iterable[Row]) -> None:
    """Prints a Markdown table, one row at a time.

    Args:
        header: The column names, separated by ` | `.
        rows: The rows.
    """
    for line in format_table(header, rows):
        print(line, flush=True)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
