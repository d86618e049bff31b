"""The log of finished trials, one JSON line each. Every job appends to its own file and reads all files."""

import json
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from viewsmith.core.errors import UserError
from viewsmith.core.frozen_model import FrozenModel
from viewsmith.core.trial import Outcome, Trial
from viewsmith.training.evaluator import get_evaluator

JOURNAL_FORMAT = 1
# Every line starts with its format and its key, so that indexing needs no JSON parser.
LINE_PREFIX_PATTERN = re.compile(rb'\{"format": ?(\d+)(?:, ?"key": ?"(\w+)")?')

OutcomeType = TypeVar("OutcomeType", bound=Outcome)


class _Entry(FrozenModel, Generic[OutcomeType]):
    outcome: OutcomeType
    ended: float = 0


class Journal:
    """The outcomes of a study's trials, by trial key. Only the offsets of the lines are held in memory.

    Args:
        journal_directory: The directory of the `.jsonl` files.
    """

    def __init__(self, journal_directory: Path) -> None:
        self._directory = journal_directory
        self._output_path = journal_directory / f"{uuid.uuid4().hex}.jsonl"
        self._line_offsets: dict[bytes, list[tuple[Path, int]]] = defaultdict(list)
        self._indexed_byte_counts: dict[Path, int] = defaultdict(int)

    def get_outcome(self, trial: Trial) -> Outcome | None:
        """Looks up a trial among the lines that `update_index` has indexed.

        Two jobs may train the same trial, and on GPUs their outcomes differ. The earliest one is returned,
        so that a resumed search repeats its decisions.

        Args:
            trial: The trial to look up.

        Returns:
            An instance of the evaluator's `outcome_class`, or None if the trial has no readable line.
        """
        locations = self._line_offsets.get(trial.key.encode(), ())
        entries = (_read_entry(path, offset, trial) for path, offset in locations)
        earliest_entry = min(filter(None, entries), key=lambda entry: entry.ended, default=None)
        return earliest_entry.outcome if earliest_entry else None

    def list_missing_trials(self, trials: Iterable[Trial]) -> list[Trial]:
        """Updates the index, since other jobs append too, and lists the trials that have no outcome.

        Args:
            trials: The trials to look up.
        """
        self.update_index()
        return [trial for trial in trials if not self.get_outcome(trial)]

    def append_outcome(self, trial: Trial, outcome: Outcome) -> None:
        """Appends a line to this job's file and flushes it to disk.

        Args:
            trial: The finished trial.
            outcome: Its outcome.
        """
        entry = {
            "format": JOURNAL_FORMAT,
            "key": trial.key,
            "ended": time.time(),
            "outcome": outcome.model_dump(mode="json"),
            "trial": trial.model_dump(mode="json"),
        }
        self._directory.mkdir(parents=True, exist_ok=True)
        with self._output_path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry, separators=(",", ":")) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def update_index(self) -> None:
        """Indexes the lines that any job has appended since the previous call.

        Raises:
            UserError: If a line has another format than JOURNAL_FORMAT.
        """
        for path in self._directory.glob("*.jsonl"):
            if path.stat().st_size > (offset := self._indexed_byte_counts[path]):
                with path.open("rb", buffering=2**18) as file:
                    file.seek(offset)
                    # A line without a newline is still being written, or its writer was killed.
                    for line in (line for line in file if line.endswith(b"\n")):
                        self._index_line(line, path, offset)
                        offset += len(line)
                self._indexed_byte_counts[path] = offset

    def _index_line(self, line: bytes, path: Path, offset: int) -> None:
        if match := LINE_PREFIX_PATTERN.match(line):
            if (line_format := int(match[1])) != JOURNAL_FORMAT:
                raise UserError(f"{path} has format {line_format}, from a newer viewsmith. Upgrade this one.")
            self._line_offsets[match[2]].append((path, offset))


def _read_entry(path: Path, offset: int, trial: Trial) -> _Entry[Outcome] | None:
    entry_class = _Entry[get_evaluator(trial.scoring).outcome_class]  # type: ignore[misc,valid-type]
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return entry_class.model_validate_json(file.readline())
    except (ValidationError, FileNotFoundError):
        return None  # The trial of a corrupt line runs again.
