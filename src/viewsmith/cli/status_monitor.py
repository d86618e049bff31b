"""Derives the progress of a run from the status files that its jobs write."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from viewsmith.cli.verdict_status import describe_verdict
from viewsmith.configuration.cells import list_search_runs
from viewsmith.configuration.config import Config
from viewsmith.core.progress import format_duration, read_status_file
from viewsmith.core.storage import DamagedFileError
from viewsmith.data.prepared import PreparedData
from viewsmith.data.sizes import SplitSizes
from viewsmith.experiments.experiment import list_progress_labels
from viewsmith.experiments.job_cost import JobCost, compute_job_cost
from viewsmith.experiments.study import Study
from viewsmith.orchestration.jobs import ERROR_PREFIX, FULL_DISK_MESSAGE, read_errors_since
from viewsmith.orchestration.run_record import RunRecord, ScheduledJob

STAGE_LABELS = list_progress_labels()
MAX_SHOWN_CELL_COUNT = 4
# With less free space than this, the disk counts as full.
MIN_FREE_DISK_BYTES = 1e7
# Below this fraction of the work, start-up time would dominate the measured rate.
MIN_FRACTION_FOR_FORECAST = 0.01

JobStatus = dict[str, Any]


@dataclass
class RunStatus:
    """A snapshot of a run's progress.

    Attributes:
        state: As in `RunState`.
        start_time: The Unix time at which the run started.
        completed_fraction: The fraction of the run's estimated cost that is completed.
        remaining_seconds: The estimated time to completion, or None if it is not known yet.
        stages: The descriptions of the stages that are running.
        best_results: For the most recently searched cells, a line about the best policy so far.
        notes: Messages about the data sets and about archived results.
    """

    state: str
    start_time: float
    completed_fraction: float = 0
    remaining_seconds: float | None = None
    stages: list[str] = field(default_factory=list)
    best_results: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """The progress and the running stages in one line."""
        forecast = f", about {format_duration(self.remaining_seconds)} left" if self.remaining_seconds else ""
        stages = ", ".join(self.stages) or STAGE_LABELS["build_report"]
        return f"{self.completed_fraction:.0%} done{forecast}: {stages}"


class StatusMonitor:
    """Reads the status of a study's latest run. It caches what does not change, for repeated polling.

    Args:
        results_directory: The study's directory.
        config: The current config, against which a verdict is checked.
        working_directory: The directory that the config's relative paths start from.
    """

    def __init__(self, results_directory: Path, config: Config, working_directory: Path = Path()) -> None:
        self._results_directory, self._run_record = results_directory, RunRecord(results_directory)
        self._config, self._working_directory = config, working_directory
        self._job_costs: dict[tuple[str, str], JobCost] = {}
        self._finished_job_statuses: dict[tuple[str, float], JobStatus] = {}
        self._dataset_notes: list[str] = []

    def read_status(self, min_start_time: float = 0) -> RunStatus | None:
        """Reads the latest run's status.

        Args:
            min_start_time: A Unix time. A run that started before it is ignored.

        Returns:
            The status, or None if there is no such run or its record cannot be read.
        """
        if not (run := self._run_record.read_state(min_start_time)):
            return None
        try:
            config = Config.model_validate(run.config)
        except ValidationError:  # another version of viewsmith recorded it
            return None
        status = RunStatus(run.state, run.started)
        job_statuses = {job: self._read_job_status(job.log_path, run.started) for job in run.jobs}
        unfinished_jobs = [job for job in run.jobs if not job_statuses[job].get("finished")]
        unfinished_rules = {job.rule for job in unfinished_jobs}
        if "prepare_data" in unfinished_rules:
            status.stages = [STAGE_LABELS["prepare_data"]]
        else:
            running_rules = {job.rule for job in unfinished_jobs if job_statuses[job]}
            status.stages = _describe_stages(running_rules) or _describe_stages(unfinished_rules)[:1]
            self._load_job_costs(config)
            self._update_progress(status, job_statuses)
            status.notes = list(self._dataset_notes)
        if run.archive:
            status.notes.insert(
                0, f"The earlier results are kept in {self._results_directory / run.archive}."
            )
        scheduled_searches = {job.name for job in run.jobs if job.rule == "search_policies"}
        status.best_results = list(self._describe_best_results(config, scheduled_searches, run.started))
        return status

    def describe_ended_run(self, status: RunStatus) -> str:
        """Returns the verdict of a run that has ended, or the reason why it has none.

        Args:
            status: The run's status. Its state is not `running`.
        """
        if status.state == "finished":
            return self.read_verdict() or "The run has finished the targets that it was given."
        if shutil.disk_usage(self._results_directory).free < MIN_FREE_DISK_BYTES:
            return ERROR_PREFIX + FULL_DISK_MESSAGE  # no log had space for this message
        log_directory = self._results_directory / "logs"
        if status.state == "failed" and (errors := read_errors_since(status.start_time, log_directory)):
            return "\n".join(errors)
        verb = "was killed" if status.state == "killed" else "stopped"
        return f"The run {verb} at {status.summary}. The same `viewsmith run` continues from there."

    def read_verdict(self) -> str | None:
        """Describes the study's current or outdated verdict. Returns None if it has none."""
        if not (self._results_directory / "verdict.txt").exists():
            return None
        return describe_verdict(self._results_directory, self._config, self._working_directory)

    def _update_progress(self, status: RunStatus, job_statuses: dict[ScheduledJob, JobStatus]) -> None:
        completed_cost = remaining_cost = 0.0
        start_times = []
        for job, job_status in job_statuses.items():
            cost = self._job_costs.get((job.rule, job.name))
            if not (cost and cost.unit_cost):
                continue
            completed_cost += cost.unit_cost * job_status.get("done", 0)
            if not job_status.get("finished"):
                remaining_cost += cost.unit_cost * job_status.get("left", cost.work)
            if job_status:
                start_times.append(job_status["started"])
        status.completed_fraction = completed_cost / (completed_cost + remaining_cost or 1)
        if status.state == "running" and status.completed_fraction > MIN_FRACTION_FOR_FORECAST:
            status.remaining_seconds = (time.time() - min(start_times)) * remaining_cost / completed_cost

    def _load_job_costs(self, config: Config) -> None:
        """Computes the costs once, as soon as all data sets are prepared."""
        if self._job_costs:
            return
        try:
            datasets = {
                dataset.name: PreparedData(self._results_directory / f"data/{dataset.name}.h5")
                for dataset in config.datasets
            }
        except (DamagedFileError, FileNotFoundError):  # a run rebuilds the file
            return
        self._dataset_notes = [note for data in datasets.values() for note in data.notes]
        split_sizes = {
            name: SplitSizes(
                data.sizes["train"],
                data.class_sizes["train"].sum(),
                data.sizes["validation"],
                data.sizes["test"],
                len(data.classes),
            )
            for name, data in datasets.items()
        }
        for job in Study(config, split_sizes).estimate_jobs():
            self._job_costs[job.rule, job.name] = compute_job_cost(job, config)

    def _describe_best_results(
        self, config: Config, scheduled_searches: set[str], start_time: float
    ) -> Iterator[str]:
        statuses_by_cell: dict[str, list[JobStatus]] = {}
        for search in list_search_runs(config):
            cutoff = start_time
            if search.name not in scheduled_searches:
                cutoff = self._get_log_cutoff(f"evaluations/{search.name}", start_time)
            job_status = self._read_job_status(f"logs/search_policies/{search.name}.log", cutoff)
            if "best" in job_status:
                cell_name = search.name.removesuffix(f"-{search.strategy}-seed{search.seed}")
                statuses_by_cell.setdefault(cell_name, []).append(job_status)
        cell_names = sorted(
            statuses_by_cell, key=lambda name: max(status["started"] for status in statuses_by_cell[name])
        )
        for cell_name in cell_names[-MAX_SHOWN_CELL_COUNT:]:
            best_status = max(statuses_by_cell[cell_name], key=lambda status: status["best"])
            cutoff = self._get_log_cutoff(f"baselines/{cell_name}", start_time)
            default_fitness = self._read_job_status(f"logs/train_baselines/{cell_name}.log", cutoff).get(
                "default"
            )
            comparison = "" if default_fitness is None else f" (default {default_fitness:.1f})"
            yield (
                f"Best so far in {cell_name}, unconfirmed: {best_status['best']:.1f}{comparison} "
                f"with {best_status['policy']}"
            )

    def _get_log_cutoff(self, part_name: str, start_time: float) -> float:
        """Returns the earliest start time at which the status file of an output's job is valid."""
        # A run deletes stale outputs but not their logs, so an older status needs an existing output.
        return 0 if (self._results_directory / f"parts/{part_name}.csv").exists() else start_time

    def _read_job_status(self, log_path: str, min_start_time: float) -> JobStatus:
        if job_status := self._finished_job_statuses.get((log_path, min_start_time)):
            return job_status
        job_status = read_status_file(self._results_directory / log_path)
        if job_status.get("started", 0) < min_start_time:
            return {}
        if min_start_time and job_status.get("finished"):
            self._finished_job_statuses[log_path, min_start_time] = job_status
        return job_status


def describe_status(results_directory: Path, config: Config) -> str:
    """Returns the text that `viewsmith status` prints.

    Args:
        results_directory: The study's directory.
        config: The current config, against which a verdict is checked.
    """
    monitor = StatusMonitor(results_directory, config)
    if not (status := monitor.read_status()):
        if verdict := monitor.read_verdict():
            return verdict
        if RunRecord(results_directory).is_damaged():
            return f"{results_directory}/logs/run.json is damaged. `viewsmith run` rebuilds it."
        return f"No run has written to {results_directory} yet."
    best_results = [] if status.state == "finished" else status.best_results
    last_line = (
        f"Running, {status.summary}." if status.state == "running" else monitor.describe_ended_run(status)
    )
    return "\n".join([*status.notes, *best_results, last_line])


def _describe_stages(rules: set[str]) -> list[str]:
    return [description for rule, description in STAGE_LABELS.items() if rule in rules]
