"""Reconstructs the history of tests from the journal, for a study from a release that recorded none."""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from viewsmith.augment.policy import Policy
from viewsmith.core.files import write_text_once
from viewsmith.experiments.policy_search.history import (
    HISTORY_DIRECTORY,
    IMPORTED_TESTS_FILE_NAME,
    ChampionTest,
    compute_test_key,
    serialize_tests,
)
from viewsmith.experiments.policy_search.seeds import get_attempt, get_stage

SEED_PATTERN = re.compile(rb'"seed": ?(\d+)')

# Entries stay plain JSON, because a trial from an earlier release need not be a valid `Trial`.
JournalEntry = dict[str, Any]
EntriesByPolicy = dict[Policy, list[JournalEntry]]


def import_journal(results_directory: Path, build_default_policy: Callable[[str], Policy]) -> None:
    """Creates the history from the confirmations in the journal, unless they have been imported already.

    Args:
        results_directory: The study's output directory.
        build_default_policy: Returns the default recipe for the name of a method.
    """
    path = results_directory / HISTORY_DIRECTORY / IMPORTED_TESTS_FILE_NAME
    if path.exists():
        return
    entries_by_stage = _read_stage_entries(results_directory / "journal")
    selections = list(entries_by_stage["select"].values())
    tests = [
        test
        for confirmation in entries_by_stage["confirm"].values()
        for test in _reconstruct_tests(confirmation, selections, build_default_policy)
    ]
    # A concurrent job trains only after this file exists, so its trials cannot be imported.
    write_text_once(serialize_tests(tests), path)


def _read_stage_entries(journal_directory: Path) -> dict[str, dict[str, EntriesByPolicy]]:
    """Groups the pretrained trials of selection and confirmation by stage, by settings and by policy."""
    entries_by_stage: dict[str, dict[str, EntriesByPolicy]] = {"select": {}, "confirm": {}}
    for path in sorted(journal_directory.glob("*.jsonl")):
        with path.open("rb") as file:
            for line in file:
                match = SEED_PATTERN.search(line)
                if not match or (stage := get_stage(int(match[1]))) not in entries_by_stage:
                    continue
                try:
                    entry = json.loads(line)
                    trial = entry["trial"]
                    policy = Policy.model_validate(trial["pretraining"].pop("policy"))
                except (ValueError, KeyError, AttributeError):
                    continue  # The line is damaged, or its trial has no pretraining.
                # All seeds of one attempt belong to one group.
                settings = json.dumps(trial | {"seed": get_attempt(trial["seed"])}, sort_keys=True)
                entries_by_stage[stage].setdefault(settings, defaultdict(list))[policy].append(entry)
    return entries_by_stage


def _reconstruct_tests(
    confirmation: EntriesByPolicy,
    selections: list[EntriesByPolicy],
    build_default_policy: Callable[[str], Policy],
) -> Iterator[ChampionTest]:
    """Yields one test per champion among the confirmation trials that have the same settings."""
    # The champion's fine-tuning also uses a confirmation seed, but only one.
    confirmation = {
        policy: entries for policy, entries in confirmation.items() if len(_list_seeds(entries)) > 1
    }
    if not confirmation:
        return
    trial = _get_first_trial(confirmation)
    pretraining = trial["pretraining"]
    default_operators = build_default_policy(pretraining["method"]).operators
    for champion in _infer_champions(confirmation, _find_selection(confirmation, selections)):
        entries, seeds = confirmation[champion], _list_seeds(confirmation[champion])
        default_entries = [
            entry
            for policy, policy_entries in confirmation.items()
            for entry in policy_entries
            if policy.operators == default_operators and entry["trial"]["seed"] in seeds
        ]
        yield ChampionTest(
            key=compute_test_key(entry["key"] for entry in (*entries, *default_entries)),
            tested=datetime.fromtimestamp(min(entry["ended"] for entry in entries), UTC),
            method=pretraining["method"],
            batch_size=pretraining["batch_size"],
            split=trial["scoring"]["split"],
            attempt=get_attempt(seeds[0]),
            seeds=seeds,
            policy=champion.to_json(),
            backbone=trial["backbone"],
            images_seen=pretraining["steps"] * pretraining["batch_size"],
            gain=_average_accuracy(entries) - _average_accuracy(default_entries) if default_entries else None,
        )


def _find_selection(confirmation: EntriesByPolicy, selections: list[EntriesByPolicy]) -> EntriesByPolicy:
    """Returns the selection that preceded a confirmation, which the journal does not link by name."""
    trial, first_end_time = _get_first_trial(confirmation), _list_end_times(confirmation)[0]

    def compute_match_priority(selection: EntriesByPolicy) -> tuple[bool, int, float]:
        selection_trial = _get_first_trial(selection)
        return (
            all(selection_trial[field] == trial[field] for field in ("pretraining", "backbone", "version")),
            len(selection.keys() & confirmation.keys()),
            max(
                (end_time for end_time in _list_end_times(selection) if end_time < first_end_time), default=0
            ),
        )

    return max(selections, key=compute_match_priority, default={})


def _infer_champions(confirmation: EntriesByPolicy, selection: EntriesByPolicy) -> list[Policy]:
    """Returns, for every run of the selection, the policy confirmed by then that has the best mean score."""
    end_times = _list_end_times(selection)
    # Policies that were confirmed after the same number of selection trials belong to the same run.
    run_ids = {
        policy: bisect(end_times, min(entry["ended"] for entry in entries))
        for policy, entries in confirmation.items()
    }
    scores = {
        policy: fmean(entry["outcome"]["smoothed"] or entry["outcome"]["accuracy"] for entry in entries)
        for policy, entries in selection.items()
    }
    champions = []
    for run_id in sorted(set(run_ids.values())):
        candidates = [policy for policy in confirmation if run_ids[policy] <= run_id]
        champions.append(max(candidates, key=lambda policy: scores.get(policy, -1)))
    return list(dict.fromkeys(champions))


def _get_first_trial(entries_by_policy: EntriesByPolicy) -> dict[str, Any]:
    return next(iter(entries_by_policy.values()))[0]["trial"]


def _list_end_times(entries_by_policy: EntriesByPolicy) -> list[float]:
    return sorted(entry["ended"] for entries in entries_by_policy.values() for entry in entries)


def _list_seeds(entries: list[JournalEntry]) -> list[int]:
    return sorted({entry["trial"]["seed"] for entry in entries})


def _average_accuracy(entries: list[JournalEntry]) -> float:
    return fmean(entry["outcome"]["accuracy"] for entry in entries)
