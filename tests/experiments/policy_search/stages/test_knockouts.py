import pytest

from tests.support.trials import CELL, FLIP_POLICY
from viewsmith.augment.policy import Policy
from viewsmith.core.policy import Operator
from viewsmith.core.sampling_units import average_by_unit
from viewsmith.core.trial import Scoring
from viewsmith.experiments.policy_search.stages.knockouts import knock_out_operators


def test_a_knockout_trains_the_champion_without_one_operator_and_scores_the_test_split(make_context):
    context, seeds = make_context(), [1, 2]
    champion = Policy(operators=[*FLIP_POLICY.operators, Operator(name="RandomResizedCrop", intensity=0.2)])
    table = knock_out_operators(context, CELL, champion, seeds, 0.5).set_index("operator")
    scoring, mean_scores = Scoring(metric="linear", split="test", keep_hits=True), []
    for policy in (champion, FLIP_POLICY):
        trials = [context.factory.build_trial(CELL, policy, seed, scoring, length=0.5) for seed in seeds]
        image_scores = context.stack_sample_scores(trials, context.run_trials(trials))["hits"]
        # A unit score counts a group of near-duplicates once.
        unit_scores = average_by_unit(image_scores, groups=context.factory.data.read_groups("test"))
        mean_scores.append(100 * unit_scores.mean())
    assert table.loc["RandomResizedCrop", "cost"] == pytest.approx(mean_scores[0] - mean_scores[1])
    assert table[["failures", "images_seen"]].to_numpy().tolist() == [[0, 128]] * 2
