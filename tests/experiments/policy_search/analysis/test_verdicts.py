import pandas as pd
import pytest

from tests.support.simulated_results import CELL, OTHER_CELL, simulate_arms, tabulate_retraining_gains
from viewsmith.configuration.training import PretrainConfig
from viewsmith.experiments.policy_search.analysis.sentences import format_headline
from viewsmith.experiments.policy_search.analysis.verdicts import VerdictContext, decide_verdicts

TEN_EPOCHS = PretrainConfig(epochs=10)


def compute_verdicts(
    scores_by_cell,
    retraining=None,
    failures=None,
    metric="linear",
    split="test",
    pretrain=TEN_EPOCHS,
    step_count=1000,
    attempt_count=1,
):
    confirmation = pd.DataFrame([("champion", "ok"), *(failures or {}).items()], columns=["arm", "status"])
    confirmation = confirmation.assign(**CELL._asdict(), metric=metric, split=split)
    contexts = dict.fromkeys(scores_by_cell, VerdictContext(False, step_count, attempt_count))
    retraining_gains = None
    if retraining:
        arms_by_epochs = {epochs: simulate_arms(*accuracies) for epochs, accuracies in retraining.items()}
        retraining_gains = tabulate_retraining_gains(arms_by_epochs)
    return decide_verdicts(scores_by_cell, confirmation, contexts, retraining_gains, pretrain)


# The accuracies are those of the champion, the default and, if given, no pretraining.
@pytest.mark.parametrize(
    ("accuracies", "retraining", "expected_recommendation", "expected_phrase"),
    [
        ((0.7, 0.6), None, "champion", "beats the default recipe by"),
        ((0.7, 0.6), {50: (0.5, 0.6), 1000: (0.6, 0.6)}, "champion", "so use it."),
        ((0.7, 0.6), {50: (0.7, 0.6), 1000: (0.5, 0.6)}, "default", "loses to it after 1,000 epochs"),
        ((0.6, 0.6), {1000: (0.7, 0.6)}, "default", "no detectable gain"),
        ((0.5, 0.6), None, "default", "points worse"),
        ((0.6, 0.6, 0.6), None, "default", "neither policy detectably beats no pretraining"),
        (
            (0.6, 0.6, 0.65),
            None,
            "no_pretraining",
            "the default is worse than no pretraining, so use neither",
        ),
        ((0.5, 0.4, 0.7), None, "no_pretraining", "but is worse than no pretraining"),
        ((0.7, 0.6, 0.7), None, "no_pretraining", "but does not detectably beat no pretraining"),
        ((0.7, 0.4, 0.55), {1000: (0.7, 0.8)}, "default", "1,000 epochs, so keep the default"),
        ((0.5, 0.6, 0.5), None, "default", "so keep the default."),
    ],
)
def test_recommendation_and_sentence_follow_the_comparisons(
    accuracies, retraining, expected_recommendation, expected_phrase
):
    verdicts = compute_verdicts({CELL: simulate_arms(*accuracies)}, retraining)
    headline = format_headline(verdicts, TEN_EPOCHS)
    assert verdicts["recommendation"].tolist() == [expected_recommendation]
    assert headline.startswith("After 10 epochs of pretraining, ")
    assert expected_phrase in headline


def test_a_gain_on_a_label_free_metric_recommends_the_default():
    scores_by_cell = {CELL: simulate_arms(0.7, 0.6), OTHER_CELL: simulate_arms(0.6, 0.6)}
    verdicts = compute_verdicts(scores_by_cell, metric="rank")
    assert verdicts["verdict"].tolist() == ["better_on_proxy", "no_detectable_gain"]
    assert set(verdicts["recommendation"]) == {"default"}
    for rows in (verdicts, verdicts[:1]):
        assert "only labels can show a real gain, so keep the default" in format_headline(rows, TEN_EPOCHS)


def test_the_headline_counts_the_cells_with_a_gain():
    pretrain = PretrainConfig(images=5000)
    scores_by_cell = {CELL: simulate_arms(0.7, 0.6), OTHER_CELL: simulate_arms(0.6, 0.6)}
    expected = "After 5,000 images of pretraining, the evolved policy beats the default recipe in 1 of 2"
    assert format_headline(compute_verdicts(scores_by_cell, pretrain=pretrain), pretrain).startswith(expected)


@pytest.mark.parametrize(
    ("failures", "expected_recommendation", "expected_phrase"),
    [
        ({"champion": "collapsed"}, "default", "the evolved policy collapsed or diverged on 1 of"),
        ({"default": "diverged"}, "champion", "but the default collapsed or diverged on 1 of"),
        ({"champion": "diverged", "default": "diverged"}, "default", "try a lower learning rate"),
    ],
)
def test_the_sentence_reports_failed_confirmation_trials(failures, expected_recommendation, expected_phrase):
    (row,) = compute_verdicts({CELL: simulate_arms(0.7, 0.6)}, failures=failures).itertuples()
    assert row.recommendation == expected_recommendation
    assert expected_phrase in row.sentence


@pytest.mark.parametrize(
    ("accuracies", "simulation_options", "verdict_options", "expected_key"),
    [
        ((0.6, 0.6, 0.2), {}, {"step_count": 13}, "pretrain.epochs"),
        ((0.5, 0.6, 0.2), {}, {"step_count": 13}, "pretrain.epochs"),
        ((0.6, 0.6, 0.6), {}, {"pretrain": PretrainConfig(images=50_000)}, "pretrain.images"),
        ((0.6, 0.6, 0.2), {"seed_count": 2, "seed_std": 0.02}, {}, "confirm.seeds"),
        ((0.6, 0.6, 0.2), {"image_count": 40}, {}, "test_share"),
        ((0.6, 0.6, 0.6), {"image_count": 20}, {}, "test_share"),
        ((0.6, 0.6, 0.2), {"image_count": 1}, {}, "test_share"),
        ((0.6, 0.6, 0.2), {"image_count": 40}, {"split": "validation"}, "validation_share"),
    ],
)
def test_an_underpowered_study_is_inconclusive_and_names_the_config_key(
    accuracies, simulation_options, verdict_options, expected_key
):
    scores = simulate_arms(*accuracies, random_seed=1, **simulation_options)
    verdicts = compute_verdicts({CELL: scores, OTHER_CELL: scores}, **verdict_options)
    assert verdicts[["verdict", "raise_key"]].to_numpy().tolist() == [["inconclusive", expected_key]] * 2
    for sentence in (verdicts["sentence"][0], format_headline(verdicts, TEN_EPOCHS)):
        assert "inconclusive" in sentence
        assert f"raise {expected_key}" in sentence
        assert "keep the default" not in sentence


def test_a_null_result_with_sufficient_power_recommends_the_default():
    scores = simulate_arms(0.64, 0.64, 0.58, random_seed=1, image_count=736)
    (row,) = compute_verdicts({CELL: scores}).itertuples()
    assert (row.verdict, row.raise_key) == ("no_detectable_gain", None)
    assert row.sentence.endswith("so keep the default.")


def test_no_sentence_recommends_a_policy_that_is_worse_than_no_pretraining():
    verdicts = compute_verdicts(dict.fromkeys([CELL, OTHER_CELL], simulate_arms(0.5, 0.4, 0.7)))
    for sentence in (*verdicts["sentence"], format_headline(verdicts, TEN_EPOCHS)):
        assert "use neither policy" in sentence
        assert "use it" not in sentence
        assert "keep the default" not in sentence


def test_earlier_attempts_make_a_marginal_gain_insignificant():
    scores_by_cell = {CELL: simulate_arms(0.625, 0.6)}
    first_row, fifth_row = (compute_verdicts(scores_by_cell, attempt_count=count).iloc[0] for count in (1, 5))
    assert (first_row.recommendation, fifth_row.recommendation) == ("champion", "default")
    assert "other champions tested on these images" in fifth_row.sentence
