import pytest

from viewsmith.search.pruners.successive_halving import SuccessiveHalvingPruner
from viewsmith.search.strategy import RUNGS

# The pruner only compares and hashes policies, so integers can take their place.
POLICIES = list(range(9))
FITNESSES = {policy: float(policy) for policy in POLICIES}


@pytest.mark.parametrize(("protected_policy", "expected"), [(None, [8, 7, 6]), (0, [0, 8, 7])])
def test_bracket_promotes_the_best_third_and_the_protected_policy(protected_policy, expected):
    pruner = SuccessiveHalvingPruner(budget=10, protected_policy=protected_policy)
    pruner.start_bracket(POLICIES)
    for rung, policies in zip(RUNGS, (POLICIES, expected, expected[:1]), strict=True):
        assert pruner.list_active_policies() == [(policy, rung) for policy in policies]
        pruner.promote_policies(FITNESSES)
    assert pruner.list_active_policies() == []


def test_protected_policy_is_pruned_if_it_has_no_fitness():
    pruner = SuccessiveHalvingPruner(budget=10, protected_policy=0)
    pruner.start_bracket(POLICIES)
    pruner.promote_policies({5: 1.0})
    assert pruner.list_active_policies() == [(5, RUNGS[1])]


def test_bracket_reserves_the_cost_of_all_rungs():
    pruner = SuccessiveHalvingPruner(budget=9 / 9 + 3 * 2 / 9 + 2 / 3, protected_policy=None)
    assert pruner.get_affordable_size(20) == 9
    pruner.start_bracket(POLICIES)
    assert pruner.get_affordable_size(20) == 0
