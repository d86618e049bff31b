"""Records every champion that a study has tested, in one JSON file per test.

Files are only added, and never changed. No rule declares them as outputs, because Snakemake deletes the
outputs of a job before it reruns the job.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from viewsmith.configuration.cells import Cell
from viewsmith.core.errors import UserError
from viewsmith.core.files import StrPath, write_text_once

HISTORY_FORMAT = 1
HISTORY_DIRECTORY = "history"
# Holds the tests that were already in the journal when the history was created.
IMPORTED_TESTS_FILE_NAME = "imported.json"


class ChampionTest(BaseModel):
    """The record of one confirmation.

    A test that was imported from the journal has no `dataset`, `fingerprint`, `settings` or `p`.

    Attributes:
        key: The result of `compute_test_key`. Records with equal keys describe the same test.
        tested: Time at which the test first ran, in UTC.
        dataset: Name of the cell's dataset.
        method: Name of the cell's pretraining method.
        batch_size: The cell's batch size.
        split: Name of the scored split.
        fingerprint: Fingerprint of the scored split.
        attempt: Number of the attempt, from 1. It determines the seeds.
        seeds: The seeds of every arm.
        policy: The champion as canonical JSON.
        backbone: Name of the backbone.
        images_seen: Length of one pretraining, in images.
        settings: The trial settings of the config.
        gain: The champion's gain over the default in percentage points, or None if it is unknown.
        p: The unadjusted p-value of `gain`, or None if it is unknown.
    """

    key: str
    tested: datetime
    dataset: str | None = None
    method: str
    batch_size: int
    split: str
    fingerprint: str | None = None
    attempt: int
    seeds: list[int]
    policy: str
    backbone: str
    images_seen: int
    settings: dict[str, Any] = {}
    gain: float | None = None
    p: float | None = None

    @property
    def cell(self) -> Cell:
        """The tested cell. An unknown dataset has an empty name."""
        return Cell(self.dataset or "", self.method, self.batch_size)


class _HistoryFile(BaseModel):
    format: int = HISTORY_FORMAT
    tests: list[ChampionTest]


def compute_test_key(trial_keys: Iterable[str]) -> str:
    """Computes a hash that identifies a test by its policies, settings, data and seeds.

    Args:
        trial_keys: The keys of the champion's and the default's trials, in any order.
    """
    return hashlib.sha256(" ".join(sorted(set(trial_keys))).encode()).hexdigest()[:32]


def serialize_tests(tests: list[ChampionTest]) -> str:
    """Serializes tests as the content of a history file.

    Args:
        tests: The records to store.
    """
    return _HistoryFile(tests=tests).model_dump_json(indent=1) + "\n"


def read_tests(paths: Iterable[StrPath]) -> list[ChampionTest]:
    """Reads the tests in history files, in the order of the files.

    Args:
        paths: Paths of files that contain a result of `serialize_tests`.

    Raises:
        UserError: If a file is damaged, or if its format differs from HISTORY_FORMAT. Skipping such a file
            would make the adjusted p-values too low.
    """
    tests = []
    for path in paths:
        try:
            content = json.loads(Path(path).read_bytes())
            if (file_format := content["format"]) != HISTORY_FORMAT:
                raise UserError(
                    f"{path} has format {file_format} from a newer viewsmith, and this release reads format "
                    f"{HISTORY_FORMAT}. Upgrade viewsmith."
                )
            tests += _HistoryFile.model_validate(content).tests
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path} is damaged: it is not a valid history file. Restore it, or delete the study's "
                f"directory {HISTORY_DIRECTORY}/ to rebuild the history from the journal."
            ) from None
    return tests


def read_history(results_directory: StrPath) -> list[ChampionTest]:
    """Reads all recorded tests of a study, in chronological order.

    Args:
        results_directory: The study's output directory.

    Raises:
        UserError: If `read_tests` rejects a file.
    """
    paths = sorted(Path(results_directory, HISTORY_DIRECTORY).glob("[!.]*.json"))
    return sorted(read_tests(paths), key=lambda test: test.tested)


def record_test(test: ChampionTest, results_directory: StrPath) -> str:
    """Adds a test to the history, unless its cell already has a record with the same key.

    Args:
        test: The finished test.
        results_directory: The study's output directory.

    Returns:
        The content of the test's file, which is the earlier record if there is one.
    """
    path = Path(results_directory, HISTORY_DIRECTORY, f"{test.cell.name}-{test.key}.json")
    return write_text_once(serialize_tests([test]), path)


def select_tests_on_split(
    history: Collection[ChampionTest], dataset: str, split: str, fingerprint: str | None
) -> list[ChampionTest]:
    """Selects the tests that scored a split, across any sequence of edits and renames of its dataset.

    Two splits count as the same if they have the same names or the same fingerprint, and this relation is
    transitive.

    Args:
        history: All recorded tests of the study.
        dataset: Current name of the dataset.
        split: Name of the split.
        fingerprint: Current fingerprint of the split, or None if it is unknown.

    Returns:
        The tests on that split, and the tests with an unknown dataset whose split has the same name.
    """
    aliases: set[object] = {(dataset, split), fingerprint}
    alias_pairs = [{(test.dataset, test.split), test.fingerprint} for test in history if test.dataset]
    while new_aliases := {alias for pair in alias_pairs if pair & aliases for alias in pair} - aliases:
        aliases |= new_aliases
    return [
        test
        for test in history
        if (test.dataset, test.split) in aliases or (test.dataset, test.split) == (None, split)
    ]


def read_current_tests_and_history(paths: Sequence[StrPath]) -> tuple[list[ChampionTest], list[ChampionTest]]:
    """Reads the current test of every cell, and all recorded tests of the same study.

    Args:
        paths: Path of every cell's `parts/champion_tests/<cell>.json` in the study's output directory.

    Raises:
        UserError: If `read_tests` rejects a file.
    """
    return read_tests(paths), read_history(Path(paths[0]).parents[2])
