"""Saved states of unfinished trainings, from which a longer trial or the next run resumes.

Checkpoints only save time: a trial has the same outcome with or without one.
"""

import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from viewsmith.core.storage import Array, read_arrays_or_empty, write_arrays
from viewsmith.core.trial import Trial
from viewsmith.training.protocols import Checkpoints, Stream, TrialStorage

# The fraction of the training time that periodic saving may take.
SAVING_TIME_FRACTION = 0.02
# More frequent saves would wear the disk and protect little work.
MIN_INTERVAL_SECONDS = 5
# The previous autosave is the fallback if a disk failure truncates the latest one.
RETAINED_AUTOSAVE_COUNT = 2
# An autosave is kept this long, in case the user returns to the settings of an unfinished training.
AUTOSAVE_RETENTION_SECONDS = 30 * 24 * 3600


class CheckpointManager(Checkpoints):
    """The checkpoints of one training.

    Periodic saves are named `<key>-<step>.auto.h5`, and those at the end of a rung `<key>-<step>.race.h5`.

    Args:
        checkpoint_directory: The directory of the files.
        key: The hash that identifies the training.
        final_step: The step at which the training stops. Only checkpoints from before it are used.
    """

    def __init__(self, checkpoint_directory: Path, key: str, final_step: int) -> None:
        self._directory, self._key, self._final_step = checkpoint_directory, key, final_step
        self._due_seconds: float | None = None

    @property
    def resume_step(self) -> int:
        """The step of the latest checkpoint, or 0 without one."""
        return max((step for step, _ in self._list_checkpoints("*")), default=0)

    @property
    def rung_checkpoint_path(self) -> Path:
        return self._directory / f"{self._key}-{self._final_step}.race.h5"

    def load_latest(self) -> dict[str, Array]:
        return next(filter(None, (read_arrays_or_empty(path) for _, path in self._list_checkpoints("*"))), {})

    def save_checkpoint_if_due(
        self, step: int, get_state: Callable[[], Mapping[str, Array]], stream: Stream, force: bool
    ) -> None:
        if self._due_seconds is None:
            self._due_seconds = stream.busy_seconds + MIN_INTERVAL_SECONDS
        if (force or stream.busy_seconds >= self._due_seconds) and step < self._final_step:
            start_time = time.perf_counter()
            write_arrays(get_state(), self._directory / f"{self._key}-{step}.auto.h5")
            self.delete_autosaves(RETAINED_AUTOSAVE_COUNT, max_step=step)
            interval_seconds = (time.perf_counter() - start_time) / SAVING_TIME_FRACTION
            self._due_seconds = stream.busy_seconds + max(MIN_INTERVAL_SECONDS, interval_seconds)

    def delete_autosaves(self, retained_count: int = 0, max_step: int = sys.maxsize) -> None:
        """Deletes the training's periodic checkpoints.

        Args:
            retained_count: The number of latest checkpoints to keep.
            max_step: Checkpoints after this step are neither counted nor deleted.
        """
        paths = [path for step, path in self._list_checkpoints("auto") if step <= max_step]
        for path in paths[retained_count:]:
            path.unlink(missing_ok=True)

    def _list_checkpoints(self, type_pattern: str) -> list[tuple[int, Path]]:
        """Returns the steps and paths of the checkpoints before the final step, the latest first."""
        paths = self._directory.glob(f"{self._key}-*.{type_pattern}.h5")
        checkpoints = ((int(path.name.partition("-")[2].partition(".")[0]), path) for path in paths)
        return sorted(((step, path) for step, path in checkpoints if step < self._final_step), reverse=True)


class CheckpointStore(TrialStorage):
    """A study's checkpoints, in `checkpoints/`, and its artifacts, in `kept/`.

    Args:
        results_directory: The study's output directory.
    """

    def __init__(self, results_directory: Path) -> None:
        self._checkpoint_directory = results_directory / "checkpoints"
        self._artifact_directory = results_directory / "kept"

    def get_pretraining_manager(self, trial: Trial) -> CheckpointManager:
        key = trial.stop_at_fraction(1).pretraining_key
        return CheckpointManager(self._checkpoint_directory, key, trial.pretrained_step_count)

    def get_finetuning_manager(self, trial: Trial, step_count: int = sys.maxsize) -> CheckpointManager:
        return CheckpointManager(self._checkpoint_directory, trial.finetuning_key, step_count)

    def get_backbone_artifact_path(self, trial: Trial) -> Path:
        return self.get_artifact_path("backbone", trial.pretraining_key)

    def get_classifier_artifact_path(self, trial: Trial) -> Path:
        return self.get_artifact_path("classifier", trial.finetuning_key)

    def get_artifact_path(self, artifact_type: str, key: str) -> Path:
        """Returns the file for a result that is expensive to compute and is needed again later.

        Args:
            artifact_type: The prefix of the file name, such as `backbone` or `landscape`.
            key: A hash of everything that determines the result.
        """
        return self._artifact_directory / f"{artifact_type}-{key}.h5"

    def get_resume_step(self, trial: Trial) -> int:
        """Returns the number of pretraining steps that a checkpoint or an artifact already covers.

        Args:
            trial: The trial to resume.
        """
        if self.get_backbone_artifact_path(trial).exists():
            return trial.pretrained_step_count
        return self.get_pretraining_manager(trial).resume_step

    def delete_autosaves(self, trials: Iterable[Trial]) -> None:
        """Deletes the periodic checkpoints of pretraining and fine-tuning.

        Args:
            trials: Finished trials.
        """
        if any(self._checkpoint_directory.glob("*.auto.h5")):
            for trial in trials:
                self.get_pretraining_manager(trial).delete_autosaves()
                self.get_finetuning_manager(trial).delete_autosaves()

    def delete_rung_checkpoints(self, trials: Iterable[Trial]) -> None:
        """Deletes the checkpoints that trials saved at their stopping points.

        Args:
            trials: Stopped trials that will not be resumed from those points.
        """
        for trial in trials:
            self.get_pretraining_manager(trial).rung_checkpoint_path.unlink(missing_ok=True)


def remove_abandoned_checkpoints(results_directory: Path) -> None:
    """Deletes all rung checkpoints, and the autosaves older than AUTOSAVE_RETENTION_SECONDS.

    Call this after a complete run, when every remaining checkpoint belongs to settings no longer in use.

    Args:
        results_directory: The study's output directory.
    """
    for path in results_directory.glob("checkpoints/*.h5"):
        if not (match := re.fullmatch(r"[0-9a-f]{32}-\d+\.(auto|race)\.h5", path.name)):
            continue
        if match[1] == "race" or time.time() - path.stat().st_mtime > AUTOSAVE_RETENTION_SECONDS:
            path.unlink(missing_ok=True)
