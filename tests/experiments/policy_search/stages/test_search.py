import pytest

from tests.support.trials import CELL, record_pretrainings, record_steps
from viewsmith.configuration.cells import SearchRun
from viewsmith.configuration.search import SearchConfig
from viewsmith.data.prepared import PreparedData
from viewsmith.experiments.policy_search.stages.search import run_search
from viewsmith.experiments.policy_search.stages.selection import select_champion
from viewsmith.training import backbone_training


def build_search_run(strategy, batch_size=32):
    return SearchRun("sample", ("nnclr",), batch_size, strategy, 0)


@pytest.mark.parametrize("strategy", ["evolve", "tpe_hyperband"])
def test_successive_halving_reports_its_steps_and_deletes_its_checkpoints(
    make_context, monkeypatch, tmp_path, strategy
):
    context, steps = make_context(pretrain={"images": 9 * 16}), record_steps(monkeypatch)
    search = SearchConfig(population=3, budget={"images": 54 * 16})
    evaluations, generations = run_search(context, build_search_run(strategy, batch_size=16), search)
    assert 45 < evaluations["images_seen"].sum() / 16 == len(steps) <= 54
    assert generations.query("budget == 1").groupby("generation")["fitness"].max().is_monotonic_increasing
    assert not list((tmp_path / "checkpoints").iterdir())


def test_an_interrupted_search_repeats_only_the_trial_of_a_truncated_journal_line(
    make_context, monkeypatch, tmp_path
):
    run, search = build_search_run("ga"), SearchConfig(population=4, generations=2)
    pretrainings = record_pretrainings(monkeypatch)
    build_spec = backbone_training.build_pretraining_spec

    def interrupt_fourth_pretraining(*arguments):
        if len(pretrainings) == 3:
            raise KeyboardInterrupt
        return build_spec(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backbone_training, "build_pretraining_spec", interrupt_fourth_pretraining)
        run_search(make_context(pretrain={"images": 64}), run, search)
    (journal_path,) = (tmp_path / "journal").iterdir()
    journal_path.write_bytes(journal_path.read_bytes()[:-50])
    evaluations, _ = run_search(make_context(pretrain={"images": 64}), run, search)
    assert len(pretrainings) == len(evaluations) + 1


def test_search_and_selection_never_open_the_test_split(make_context, monkeypatch):
    opened_splits = set()

    def wrap_reader(read):
        return lambda data, split, *arguments: opened_splits.add(split) or read(data, split, *arguments)

    for name in ("read_split", "locate_images", "read_labels"):
        monkeypatch.setattr(PreparedData, name, wrap_reader(getattr(PreparedData, name)))
    context = make_context()
    evaluations, _ = run_search(
        context, build_search_run("evolve"), SearchConfig(population=2, generations=1)
    )
    select_champion(context, CELL, evaluations, 1, [5], "smoothed")
    assert opened_splits == {"train", "validation"}
