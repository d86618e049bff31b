import shutil

import pytest

from tests.support.trials import CELL, FLIP_POLICY
from viewsmith.augment.policy import Policy
from viewsmith.core.policy import Operator
from viewsmith.core.trial import Outcome
from viewsmith.experiments.policy_search.analysis.repeated_tests import count_attempts, tabulate_history
from viewsmith.experiments.policy_search.attempts import prepare_champion_test
from viewsmith.experiments.policy_search.history import read_history, record_test
from viewsmith.experiments.policy_search.stages.confirmation import confirm_champion

SEEDS = [2_000_000, 2_000_001]
CROP = Policy(operators=[Operator(name="RandomResizedCrop", intensity=0.3)])
OTHER_CELL = CELL._replace(method="byol")


def record_attempt(context, champion, cell=CELL, cells=None, seeds=SEEDS):
    test = prepare_champion_test(context, cell, champion, seeds, cells or [cell])
    record_test(test, context.runner.results_directory)
    return test


def test_only_the_same_champion_with_the_same_settings_reuses_its_seeds(make_context):
    context = make_context()
    first_test = record_attempt(context, FLIP_POLICY)
    assert first_test.seeds == SEEDS
    assert record_attempt(context, FLIP_POLICY) == first_test
    later_tests = [
        record_attempt(context, CROP),
        record_attempt(context, CROP, seeds=[*SEEDS, 2_000_002]),
        record_attempt(make_context(pretrain={"epochs": 2}), CROP),
        record_attempt(context, CROP, OTHER_CELL),
    ]
    seeds = [seed for test in (first_test, *later_tests) for seed in test.seeds]
    assert len(seeds) == len(set(seeds))
    assert record_attempt(context, FLIP_POLICY) == first_test
    history = read_history(context.runner.results_directory)
    assert count_attempts([first_test], history) == {CELL: 5}
    assert tabulate_history([first_test], history)["current"].tolist() == [False] * 4 + [True]


def test_the_cells_of_one_config_use_the_same_seeds_and_count_attempts_separately(make_context):
    context, cells = make_context(), [CELL, OTHER_CELL]
    tests = [record_attempt(context, FLIP_POLICY, cell, cells) for cell in cells]
    assert [test.seeds for test in tests] == [SEEDS, SEEDS]
    assert count_attempts(tests, read_history(context.runner.results_directory)) == {CELL: 1, OTHER_CELL: 1}
    tests[0] = record_attempt(context, CROP, CELL, cells)
    assert count_attempts(tests, read_history(context.runner.results_directory)) == {CELL: 2, OTHER_CELL: 1}


def test_renaming_a_dataset_does_not_start_a_new_attempt(make_context):
    context = make_context()
    original_test = record_attempt(context, FLIP_POLICY)
    renamed_test = record_attempt(context, FLIP_POLICY, CELL._replace(dataset="renamed"))
    assert renamed_test.seeds == original_test.seeds
    assert count_attempts([renamed_test], read_history(context.runner.results_directory)) == {
        renamed_test.cell: 1
    }


def test_a_missing_history_is_reconstructed_from_the_journal(make_context):
    context, expected_gains = make_context(), []
    for selection_score, champion in ((50, FLIP_POLICY), (60, CROP)):
        trial = context.factory.build_trial(CELL, champion, 1_000_000, context.factory.fitness_scoring)
        outcome = Outcome(accuracy=selection_score, status="ok", images_seen=1, seconds=1)
        context.runner.local_worker.journal.append_outcome(trial, outcome)
        means = confirm_champion(context, CELL, champion, None, SEEDS).table.groupby("arm")["accuracy"].mean()
        expected_gains.append(means["champion"] - means["default"])
    test = record_attempt(context, Policy(operators=[]))
    assert not set(test.seeds) & set(SEEDS)
    table = tabulate_history([test], read_history(context.runner.results_directory))
    assert table["gain"][:2].tolist() == pytest.approx(expected_gains)
    assert table["p_factor"].iloc[-1] == 6

    shutil.rmtree(context.runner.results_directory / "history")
    assert prepare_champion_test(context, CELL, FLIP_POLICY, SEEDS, [CELL]).seeds == SEEDS
