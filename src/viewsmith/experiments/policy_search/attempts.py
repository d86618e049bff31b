"""Decides whether a confirmation repeats a recorded test, or is a new attempt on fresh seeds."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.context import StageContext
from viewsmith.experiments.policy_search.history import (
    ChampionTest,
    compute_test_key,
    read_history,
    select_tests_on_split,
)
from viewsmith.experiments.policy_search.journal_import import import_journal
from viewsmith.experiments.policy_search.seeds import shift_seed


def prepare_champion_test(
    context: StageContext, cell: Cell, champion: Policy, base_seeds: Sequence[int], cells: Collection[Cell]
) -> ChampionTest:
    """Chooses the attempt of a confirmation, and with it the seeds.

    A test that the history already has keeps its attempt. Any other test takes the next unused attempt. Call
    this function before the confirmation trains, or `import_journal` counts those trials as an earlier test.

    Args:
        context: The context that runs the confirmation.
        cell: The champion's cell.
        champion: The policy to test.
        base_seeds: The seeds of the first attempt.
        cells: All cells of the config. They use the same seeds, whatever the order of their jobs.

    Returns:
        The record of the test, without `gain` and `p`.

    Raises:
        UserError: If a file of the history is unreadable.
    """
    factory, scoring = context.factory, context.factory.confirmation_scoring
    import_journal(context.runner.results_directory, factory.build_default_policy)
    history = read_history(context.runner.results_directory)
    fingerprint = factory.data.fingerprints[scoring.split]

    def build_record(attempt: int) -> ChampionTest:
        seeds = [shift_seed(seed, attempt) for seed in base_seeds]
        policies = champion, factory.build_default_policy(cell.method)
        trials = [factory.build_trial(cell, policy, seed, scoring) for policy in policies for seed in seeds]
        return ChampionTest(
            key=compute_test_key(trial.key for trial in trials),
            tested=datetime.now(UTC),
            **cell._asdict(),
            split=scoring.split,
            fingerprint=fingerprint,
            attempt=attempt,
            seeds=seeds,
            policy=champion.to_json(),
            backbone=factory.settings.backbone,
            images_seen=trials[0].pretrained_image_count,
            settings=factory.settings.model_dump(mode="json"),
        )

    records_by_attempt = {attempt: build_record(attempt) for attempt in {test.attempt for test in history}}
    for test in history:
        if test.key == records_by_attempt[test.attempt].key:
            return records_by_attempt[test.attempt].model_copy(update={"tested": test.tested})
    used_attempts = [
        test.attempt
        for test in select_tests_on_split(history, cell.dataset, scoring.split, fingerprint)
        if test.cell == cell or test.cell not in cells
    ]
    return build_record(1 + max(used_attempts, default=0))
