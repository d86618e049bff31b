import json

import pytest

from viewsmith.configuration.cells import SearchRun
from viewsmith.configuration.search import SearchConfig
from viewsmith.experiments.policy_search.budgets import compute_trial_budget


def test_a_budget_in_hours_is_converted_to_images_once(make_context, tmp_path):
    run, search = SearchRun("sample", ("nnclr",), 32, "evolve", 0), SearchConfig(budget={"hours": 2})
    trial_budget = compute_trial_budget(make_context(), run, search)
    (journal_path,) = tmp_path.glob("journal/*.jsonl")
    durations = [json.loads(line)["outcome"]["seconds"] for line in journal_path.read_text().splitlines()]
    assert trial_budget == pytest.approx(7200 / min(durations) / 8, rel=0.01)

    journal_path.unlink()
    assert compute_trial_budget(make_context(), run._replace(strategy="tpe", seed=1), search) == trial_budget
    assert not list(tmp_path.glob("journal/*.jsonl"))

    (budget_path,) = tmp_path.glob("journal/budget-*.json")
    budget_path.write_text('{"format": 1, "ho')
    assert (
        compute_trial_budget(make_context(), run, search)
        == json.loads(budget_path.read_text())["images"] / 256
    )
