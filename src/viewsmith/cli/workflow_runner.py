"""Runs Snakemake as a subprocess behind one progress display."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text
from snakemake.cli import parse_args
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError

from viewsmith.cli.environment import WORKFLOW_DIRECTORY, detect_machine_resources, resolve_config_path
from viewsmith.cli.status_monitor import RunStatus, StatusMonitor
from viewsmith.configuration.config import Config
from viewsmith.configuration.loading import load_config, parse_overrides
from viewsmith.core.errors import UserError
from viewsmith.core.files import write_text
from viewsmith.core.interruption import set_first_signal_handler
from viewsmith.orchestration.jobs import extract_error

REFRESH_INTERVAL_SECONDS = 1
# The interval between progress lines if standard output is not a terminal.
LINE_INTERVAL_SECONDS = 60
LOG_TAIL_LINE_COUNT = 30


def run_workflow(config_path: Path, snakemake_options: list[str], use_slurm: bool = False) -> int:
    """Runs a study, shows its progress, and prints its verdict or the cause of its failure.

    Args:
        config_path: A config file, or the name of a built-in config.
        snakemake_options: Further arguments for Snakemake.
        use_slurm: Whether to submit the jobs with the built-in SLURM profile.

    Returns:
        Snakemake's exit status.

    Raises:
        UserError: If the config is invalid, or `use_slurm` is set on a machine without SLURM.
    """
    if use_slurm:
        if not shutil.which("sbatch"):
            raise UserError(
                "--slurm needs sbatch, which is not on the PATH. Run it on a cluster's login node."
            )
        snakemake_options = [*snakemake_options, "--profile", str(WORKFLOW_DIRECTORY / "profiles/slurm")]
    command, config, working_directory = _build_command(config_path, snakemake_options)
    results_directory = Path(working_directory, "results", config.name)
    monitor, launch_time = StatusMonitor(results_directory, config, working_directory), time.time()
    # The log starts as a temporary file, since a dry run or a refused run must write nothing to the results.
    with tempfile.TemporaryFile() as log_file:
        with subprocess.Popen(command, stdout=log_file, stderr=subprocess.STDOUT) as process:
            set_first_signal_handler(process.terminate)
            _show_progress(process, monitor, launch_time)
        log_file.seek(0)
        log_text = log_file.read().decode("utf-8", "replace")
    if status := monitor.read_status(launch_time):
        log_path = results_directory / f"logs/snakemake-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.txt"
        with suppress(OSError):  # a full disk, which the final message reports
            write_text(log_text, log_path)
        message = monitor.describe_ended_run(status)
        if status.state == "failed" and not message.startswith("Error"):
            log_tail = log_text.splitlines()[-LOG_TAIL_LINE_COUNT:]
            print(*log_tail, f"Snakemake's whole log is {log_path}.", sep="\n")
        elif status.state == "killed":
            message = extract_error(log_text) or message
        print(message, file=sys.stderr if process.returncode else sys.stdout)
    elif error_message := extract_error(log_text):
        print(error_message, file=sys.stderr)
    elif "Nothing to be done" in log_text and (verdict := monitor.read_verdict()):
        print(f"Nothing to be done.\n{verdict}")
    else:  # a dry run, or targets that are current
        print(log_text.strip())
    return process.returncode


def _build_command(config_path: Path, options: list[str]) -> tuple[list[str], Config, Path]:
    """Returns Snakemake's command line, the merged config and the working directory."""
    snakefile_option = ["--snakefile", str(WORKFLOW_DIRECTORY / "Snakefile")]
    with redirect_stderr(io.StringIO()) as parser_output:  # the parser prints the profiles that it uses
        try:
            _, arguments = parse_args([*snakefile_option, *options])
        except SystemExit as parser_exit:
            raise SystemExit(parser_output.getvalue().strip() or parser_exit.code) from None
    config_paths = [resolve_config_path(Path(path)) for path in (config_path, *(arguments.configfile or ()))]
    config = load_config(config_paths, parse_overrides(arguments.config or ()))
    for path in config_paths:
        _validate_readable_by_snakemake(path)
    # The user's options come first, because they may start with targets. A repeated option's last value wins.
    command = [sys.executable, "-m", "snakemake", *options, *snakefile_option]
    # The workflow has its own lock which, unlike Snakemake's, is released by a SIGKILL.
    command += ["--nolock", "--configfile", *map(str, config_paths)]
    if not (arguments.profile or arguments.executor):
        machine = detect_machine_resources(config.device)
        if not (arguments.cores or arguments.jobs):
            command += ["--cores", str(machine.cores)]
        if machine.gpus and not arguments.resources:
            command += ["--resources", f"gpu={machine.gpus}"]
    return command, config, Path(arguments.directory or "")


def _validate_readable_by_snakemake(path: Path) -> None:
    """Snakemake also parses each config, as YAML 1.1. The workflow ignores the result, but not an error."""
    try:
        load_configfile(path)
    except (ValueError, WorkflowError) as error:
        raise UserError(
            f"Snakemake cannot read the config {path}: {error}\n"
            "Save it as UTF-8, indent it with spaces, and put quotes around text that resembles a date."
        ) from None


def _show_progress(process: "subprocess.Popen[bytes]", monitor: StatusMonitor, launch_time: float) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    printed_lines, printed_stages, next_line_time = set[str](), list[str](), 0.0
    with Live(Text("Starting"), console=console, transient=True, auto_refresh=False) as live:
        live.refresh()
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(REFRESH_INTERVAL_SECONDS)
            if not (status := monitor.read_status(launch_time)):
                continue
            lines = status.notes
            if console.is_terminal:
                live.update(_render_status(status), refresh=True)
            elif status.stages and (status.stages != printed_stages or time.monotonic() > next_line_time):
                printed_stages, next_line_time = status.stages, time.monotonic() + LINE_INTERVAL_SECONDS
                lines = [*lines, *status.best_results, status.summary]
            for line in lines:
                if line not in printed_lines:
                    console.print(line)
                    printed_lines.add(line)


def _render_status(status: RunStatus) -> Group:
    lines = (Text(line, no_wrap=True, overflow="ellipsis") for line in (status.summary, *status.best_results))
    return Group(ProgressBar(1, status.completed_fraction, width=60), Text(), *lines)
