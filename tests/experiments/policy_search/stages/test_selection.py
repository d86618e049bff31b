import pandas as pd

from tests.support.trials import CELL, COLLAPSING_POLICY, FLIP_POLICY
from viewsmith.augment.policy import Policy
from viewsmith.core.policy import Operator
from viewsmith.experiments.policy_search.stages.selection import select_champion


def build_rotation_policy(angle):
    return Policy(operators=[Operator(name="Rotate", intensity=angle)])


def test_a_failed_policy_never_becomes_the_champion(make_context):
    context = make_context(pretrain={"images": 96})
    policies = [policy.to_json() for policy in (build_rotation_policy(5), COLLAPSING_POLICY, FLIP_POLICY)]
    evaluations = pd.DataFrame(
        {"policy": policies, "estimate": [99, 90, 50], "status": ["diverged", "ok", "ok"]}
    )
    evaluations = evaluations.assign(method="nnclr", strategy="ga", seed=0, budget=1, start=None)

    def select_among_top(finalist_count):
        return select_champion(context, CELL, evaluations, finalist_count, [5], "smoothed")[0]

    assert select_among_top(3) == FLIP_POLICY
    assert select_among_top(1) == context.factory.build_default_policy("nnclr")


def test_the_finalists_are_the_best_fully_trained_policy_and_the_best_initial_policy(make_context):
    policies = [build_rotation_policy(angle).to_json() for angle in range(1, 6)]
    rows = [(1 / 9, 99, None), (1, 60, None), (1, 61, None), (1 / 3, 50, "gentle"), (1 / 9, 70, "default")]
    evaluations = pd.DataFrame(rows, columns=["budget", "estimate", "start"]).assign(
        policy=policies, method="nnclr", strategy="evolve", seed=0, status="ok"
    )
    selection = select_champion(make_context(pretrain={"images": 96}), CELL, evaluations, 1, [5], "smoothed")
    assert selection.table["policy"].tolist() == policies[2:4]
    assert selection.best_start.operators[0].intensity == 4
