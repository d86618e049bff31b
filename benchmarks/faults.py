"""Kills the workflow at seeded random times, and compares its tables with those of an uninterrupted run.

python -m benchmarks.faults

Each study is killed and restarted until it finishes, and then the next study begins.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from random import Random

import pandas as pd
import psutil

from benchmarks.harness import REPOSITORY_ROOT, create_parser

FAULTS = {
    "SIGKILL to all": lambda process, random: os.killpg(process.pid, signal.SIGKILL),
    "SIGKILL to Snakemake": lambda process, random: process.kill(),
    "SIGKILL to a job or worker": lambda process, random: random.choice(
        process.children(recursive=True) or [process]
    ).kill(),
    "SIGTERM to all": lambda process, random: os.killpg(process.pid, signal.SIGTERM),
    "SIGTERM to Snakemake": lambda process, random: process.terminate(),
    "Ctrl-C": lambda process, random: os.killpg(process.pid, signal.SIGINT),
    "SIGHUP": lambda process, random: os.killpg(process.pid, signal.SIGHUP),
}
# A fault is injected after a random number of jobs has started, plus a random delay.
MAX_STARTED_JOB_COUNT, MAX_DELAY_SECONDS = 10, 3
EXIT_TIMEOUT_SECONDS = 600


def run_with_faults(
    directory: Path, config_path: Path, fault_names: Iterable[str], random: Random, final_core_count: int = 2
) -> list[tuple[str, set[str]]]:
    """Runs a study to completion, and restarts it after every injected fault.

    Args:
        directory: The workflow's working directory.
        config_path: The study's config file.
        fault_names: The keys of `FAULTS` to inject in order, until the study finishes.
        random: The generator that draws the time of each fault.
        final_core_count: The number of cores of the final, uninterrupted run.

    Returns:
        The name of each injected fault, with the rules that were running at the time.

    Raises:
        RuntimeError: If a run fails without a fault.
    """
    command = [sys.executable, "-m", "snakemake", "-s", str(REPOSITORY_ROOT / "Snakefile")]
    command += ["-d", str(directory), "--configfile", str(config_path)]
    injected_faults: list[tuple[str, set[str]]] = []
    log_path = directory / "output.txt"
    for fault_name in fault_names:
        job_count, delay = random.randint(0, MAX_STARTED_JOB_COUNT), random.uniform(0, MAX_DELAY_SECONDS)
        with (
            log_path.open("w") as log_file,
            _start_process([*command, "--cores", "2"], stdout=log_file, stderr=log_file) as process,
        ):
            while process.poll() is None and len(_list_started_rules(log_path.read_text())) < job_count:
                time.sleep(0.05)
            with suppress(psutil.TimeoutExpired):
                process.wait(delay)
            if process.poll() is not None:
                if process.returncode:
                    raise RuntimeError(f"The restart after {injected_faults} failed:\n{log_path.read_text()}")
                break
            injected_faults.append((fault_name, _find_running_rules(log_path.read_text())))
            with suppress(psutil.NoSuchProcess):
                FAULTS[fault_name](process, Random(delay))
            process.wait(EXIT_TIMEOUT_SECONDS)
        if process.returncode == -signal.SIGKILL:
            subprocess.run([*command, "--unlock"], check=True, capture_output=True)
    final_run = subprocess.run([*command, "--cores", str(final_core_count)], capture_output=True, text=True)
    if final_run.returncode:
        raise RuntimeError(f"The restart after {injected_faults} failed:\n{final_run.stderr}")
    return injected_faults


def list_differences(actual_directory: Path, expected_directory: Path) -> list[str]:
    """Lists leftover checkpoints and temporary files, and the tables and policies that differ.

    Args:
        actual_directory: The results directory to check. Durations and timestamps are ignored.
        expected_directory: The results directory of an uninterrupted run.
    """
    expected_paths = [*expected_directory.glob("tables/*"), *expected_directory.glob("policies/*")]
    assert expected_paths, f"{expected_directory} holds no tables or policies"
    differing_paths = [
        path
        for path in (path.relative_to(expected_directory) for path in expected_paths)
        if _read_without_times(actual_directory / path) != _read_without_times(expected_directory / path)
    ]
    leftover_paths = [*actual_directory.glob("checkpoints/*"), *actual_directory.rglob(".*")]
    return list(map(str, leftover_paths + differing_paths))


def _read_without_times(path: Path) -> str:
    if path.suffix != ".csv":
        return path.read_text()
    return pd.read_csv(path, dtype=str).drop(columns=["seconds", "tested"], errors="ignore").to_csv()


def _start_process(command: list[str], **streams: object) -> psutil.Popen:
    def restore_signal_handlers() -> None:
        # nohup and a shell's background jobs ignore these signals, and children inherit that.
        for signal_number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, signal.SIG_DFL)

    return psutil.Popen(command, process_group=0, preexec_fn=restore_signal_handlers, **streams)


def _list_started_rules(log_text: str) -> list[str]:
    return re.findall(r"^localrule (\w+):", log_text, re.MULTILINE)


def _find_running_rules(log_text: str) -> set[str]:
    finished_rules = re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", log_text)
    return set(Counter(_list_started_rules(log_text)) - Counter(finished_rules)) or {"Snakemake itself"}


def main() -> None:
    """Injects the faults, and exits with an error if any study's results differ."""
    parser = create_parser(__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, config_path = Random(options.seed), REPOSITORY_ROOT / "config/smoke.yaml"
    fault_names = [list(FAULTS)[index % len(FAULTS)] for index in range(options.kills)]
    random.shuffle(fault_names)
    all_faults: list[tuple[str, set[str]]] = []
    mismatch_count = 0
    with tempfile.TemporaryDirectory() as reference_directory:
        run_with_faults(Path(reference_directory), config_path, [], random)
        expected_directory = Path(reference_directory, "results/smoke")
        while len(all_faults) < options.kills:
            with tempfile.TemporaryDirectory() as directory:
                faults = run_with_faults(Path(directory), config_path, fault_names[len(all_faults) :], random)
                paths = list_differences(Path(directory, "results/smoke"), expected_directory)
            all_faults += faults
            mismatch_count += bool(paths)
            result = f"DIFFERENT: {paths}" if paths else "equal tables"
            print(f"{len(faults)} faults, then {result}", flush=True)
    print(dict(Counter(name for name, _ in all_faults)))
    print(dict(Counter(rule for _, rules in all_faults for rule in rules)))
    sys.exit(f"{mismatch_count} studies differ from the uninterrupted run." if mismatch_count else 0)


if __name__ == "__main__":
    main()
