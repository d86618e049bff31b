"""Times the workflow's commands from start to exit."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import yaml

from benchmarks.context import BenchmarkContext
from benchmarks.harness import REPOSITORY_ROOT, Row, format_table, measure_seconds
from benchmarks.synthetic_study import write_synthetic_study
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.config import Config
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.storage import read_table
from viewsmith.data.sources import inspect_sources
from viewsmith.execution.journal import Journal
from viewsmith.experiments.context import open_stage_context
from viewsmith.experiments.study import Study
from viewsmith.orchestration.output_registry import OutputRegistry, get_table_path

# 112 searches of about 140 trials each.
GRID_CONFIG = {
    "name": "grid",
    "datasets": [{"name": "cifar10"}, {"name": "svhn"}],
    "seeds": list(range(7)),
    "search": {"strategies": ["ga"], "population": 16},
}
SEARCH_CONFIG = {
    "datasets": [{"name": "sample"}],
    "methods": ["nnclr"],
    "batch_sizes": [128],
    "seeds": [0],
    "backbone": "tiny",
    "device": "cpu",
}
JOURNAL_TRIAL_COUNT, JOURNAL_FILE_COUNT = 100_000, 1_000


def time_commands(bench: BenchmarkContext) -> Iterable[str]:
    """Times the commands and jobs that train nothing.

    Args:
        bench: The images and the hardware.
    """

    def generate_rows() -> Iterator[Row]:
        executable = Path(sys.executable).with_name("viewsmith")
        yield "`viewsmith --help`", median(_time_command([executable, "--help"]) for _ in range(5))
        yield from _time_dry_runs(bench)
        yield _time_journal_indexing(bench)
        yield _time_tables_and_figures(bench)

    return format_table("command | seconds", generate_rows())


def _time_dry_runs(bench: BenchmarkContext) -> Iterator[Row]:
    smoke, default, thesis = (
        yaml.safe_load((REPOSITORY_ROOT / f"config/{name}.yaml").read_text())
        for name in ("smoke", "config", "thesis")
    )
    array_path = bench.scratch_directory / "small.npz"
    np.savez(array_path, images=np.zeros((100, 32, 32, 3), np.uint8), labels=np.arange(100) % 2)
    datasets = [
        {"name": f"copy{index}", "path": str(array_path)} for index in range(10 * len(thesis["datasets"]))
    ]
    for name, config in (
        ("smoke.yaml", smoke),
        ("config.yaml", default),
        ("ten times thesis.yaml's grid", thesis | {"datasets": datasets}),
    ):
        yield f"dry run of {name}", _time_snakemake(bench, config, "--dry-run", "--cores", 12)


def _time_journal_indexing(bench: BenchmarkContext) -> Row:
    """Times the indexing of a journal that repeats one real line under different keys."""
    directory = bench.scratch_directory / "large-journal"
    settings = {"backbone": "tiny", "pretrain": {"images": 640}}
    with open_stage_context(settings, bench.prepare_dataset(256, 256)) as context:
        factory = context.factory
        policy = factory.build_default_policy("nnclr")
        trial = factory.build_trial(Cell("bench", "nnclr", 32), policy, 0, factory.fitness_scoring)
        Journal(directory).append_outcome(trial, *context.run_trials([trial]))
    line, real_key = next(directory.iterdir()).read_text(), trial.key
    for file_index in range(JOURNAL_FILE_COUNT):
        keys = (f"{index:032x}" for index in range(file_index, JOURNAL_TRIAL_COUNT, JOURNAL_FILE_COUNT))
        (directory / f"{file_index}.jsonl").write_text("".join(line.replace(real_key, key) for key in keys))
    journal = Journal(directory)
    seconds = measure_seconds(journal.update_index)
    assert journal.get_outcome(trial)
    return f"opening a journal of {JOURNAL_TRIAL_COUNT:,} trials in {JOURNAL_FILE_COUNT:,} files", seconds


def _time_tables_and_figures(bench: BenchmarkContext) -> Row:
    results_directory = bench.scratch_directory / "results/grid"
    config = Config.model_validate(GRID_CONFIG)
    study = Study(config, inspect_sources(config).sizes)
    write_synthetic_study(study, bench.prepare_dataset(256, 10_000), results_directory)
    _time_snakemake(bench, GRID_CONFIG, "--list-rules", snakefile="benchmarks/record_outputs.smk")
    outputs = OutputRegistry(study)
    rules = ["collect_table", "typeset_tables", *outputs.table_calls, *outputs.figure_calls]
    rules += [stage.name for stage in study.local_stages]
    table_paths = [
        get_table_path(name) for name, table in outputs.tables.items() if table.function or table.parts
    ]
    targets = ["typeset_tables", *(f"results/grid/{path}" for path in table_paths + outputs.figure_paths)]
    seconds = _time_snakemake(
        bench, GRID_CONFIG, *targets, "--cores", bench.core_count, "--allowed-rules", *rules
    )
    table_count, figure_count = (
        len(list(results_directory.glob(pattern))) for pattern in ("tables/*", "figures/*.png")
    )
    evaluation_count = len(read_table(results_directory / "tables/evaluations.csv"))
    return f"{table_count} tables and {figure_count} figures for {evaluation_count:,} evaluations", seconds


def time_search(bench: BenchmarkContext, generation_count: int = 3) -> Iterable[str]:
    """Times a single search on one core and on two, which must share each generation's trials.

    Args:
        bench: The images and the hardware.
        generation_count: The length of the search.
    """
    rows: list[list[Any]] = []
    for core_count in (1, 2):
        name = f"generations{generation_count}-cores{core_count}"
        config = SEARCH_CONFIG | {
            "name": name,
            "pretrain": {"images": 2048 * bench.workload_factor},
            "search": {"strategies": ["ga"], "generations": generation_count},
        }
        data_directory = bench.scratch_directory / f"results/{name}/data"
        data_directory.mkdir(parents=True)
        shutil.copy(bench.prepare_dataset(2048, 1024), data_directory / "sample.h5")
        _time_snakemake(bench, config, "--list-rules", snakefile="benchmarks/record_outputs.smk")
        target = f"results/{name}/tables/evaluations.csv"
        seconds = _time_snakemake(bench, config, target, "--cores", core_count)
        durations = read_table(bench.scratch_directory / target)["seconds"]
        utilization, trials_per_hour = (
            durations.sum() / (core_count * seconds),
            3600 * len(durations) / seconds,
        )
        rows.append(
            [core_count, len(durations), durations.mean(), seconds, f"{utilization:.0%}", trials_per_hour]
        )
    return format_table(
        "cores | trials | per trial (s) | total (s) | inside trials | trials per hour | speed-up over 1 core",
        [[*row, row[-1] / rows[0][-1]] for row in rows],
    )


def time_whole_search(bench: BenchmarkContext) -> Iterable[str]:
    """Runs `time_search` with the default number of generations.

    Args:
        bench: The images and the hardware.
    """
    return time_search(bench, SearchConfig().generations)


def _time_snakemake(
    bench: BenchmarkContext, config: dict[str, Any], *arguments: object, snakefile: str = "Snakefile"
) -> float:
    config_path = bench.scratch_directory / "config.yaml"
    config_path.write_text(yaml.safe_dump(config))
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        REPOSITORY_ROOT / snakefile,
        "-d",
        bench.scratch_directory,
    ]
    return _time_command([*command, *arguments, "--configfile", config_path])


def _time_command(command: list[object]) -> float:
    def run_command() -> None:
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if process.returncode:
            sys.exit(process.stdout + process.stderr)

    return measure_seconds(run_command)
