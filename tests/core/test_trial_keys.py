import pytest

from viewsmith.core.policy import PolicySpec
from viewsmith.core.trial import Pretraining, Scoring, Trial

COMMON_FIELDS = {
    "data": "0123456789abcdef",
    "backbone": "tiny",
    "seed": 0,
    "compute": {"device": "cpu", "precision": "float32", "threads": 1},
    "version": 4,
}
PRETRAINING = {
    "method": "nnclr",
    "policy": {"operators": [{"name": "Rotate", "intensity": 9}]},
    "batch_size": 32,
    "steps": 8,
    "optimizer": "adamw",
}
CUSTOM_POLICY = {
    "sampling": "fixed",
    "operators": [
        {"name": "Hue", "intensity": 0.1, "probability": [1, 0.5], "coin": "jitter", "sampling": "random"}
    ],
    "views": [{}, {"count": 4, "size": 0.5, "area": [0.1, 0.5]}],
    "normalization": {"mean": [0.5, 0.5, 0.5], "low": [0], "high": [4095]},
}
CUSTOM_TASK = {
    "angles": [180],
    "directions": 0,
    "shift": 4,
    "zooms": 0,
    "zoom_step": 1,
    "crop": "full",
    "added": 1,
}
SUPERVISION = {"head": "dropout", "batch_size": 16, "steps": 4, "optimizer": "adam", "learning_rate": 0.001}
CUSTOM_SUPERVISION = SUPERVISION | {"rate_factor": 0.2, "padding": 2, "margin": 5, "subset": {"per_class": 3}}
PROBE_SCORING = {"metric": "linear", "split": "validation"}
SUPERVISED_SCORING = {"metric": "finetune", "split": "test", "keep_hits": True, "supervision": SUPERVISION}
OPTIMIZER_SCORING = SUPERVISED_SCORING | {"keep_answers": True}
LAST_LAYER = {"optimizer": "nsga2", "population": 8, "generations": 2, "bound": 0.5}

# Together, these trials have optional fields both at the value that the key omits and at another value.
TRIALS = {
    "no pretraining": {"pretraining": None, "scoring": PROBE_SCORING},
    "search": {"pretraining": PRETRAINING, "scoring": PROBE_SCORING},
    "custom search": {
        "backbone": "custom:build",
        "backbone_code": "abcdef",
        "pretraining": PRETRAINING | {"policy": CUSTOM_POLICY, "learning_rate": 0.1, "stop": 4},
        "scoring": {"metric": "finetune", "split": "test", "finetune_epochs": 2, "balanced": True},
    },
    "vtss": {"pretraining": PRETRAINING | {"task": {}}, "scoring": SUPERVISED_SCORING},
    "custom vtss": {
        "pretraining": PRETRAINING | {"task": CUSTOM_TASK, "rate_factor": 0.2, "subset": {"classes": [1, 2]}},
        "scoring": SUPERVISED_SCORING | {"supervision": CUSTOM_SUPERVISION},
    },
    "adam": {"pretraining": None, "scoring": OPTIMIZER_SCORING},
    "nsga2": {"pretraining": None, "scoring": OPTIMIZER_SCORING | {"last_layer": LAST_LAYER}},
    "ga": {
        "pretraining": None,
        "scoring": OPTIMIZER_SCORING
        | {"last_layer": LAST_LAYER | {"optimizer": "ga", "batch_size": 4, "step_range": [0.1, 0.01]}},
    },
}
# Stored studies depend on these keys, so they must never change.
EXPECTED_KEYS = {
    "no pretraining": ("e1295cd85fe68679b6f4646a3da173d1", "9aa335c85812e9e5ec7bc276ff3c3951"),
    "search": ("fdd15a735547337e950a1d5981f27cd8", "a60c9f656d7f36a59e35e0cbefc3051f"),
    "custom search": ("012903c75d0dc0be826bbcc8242d7450", "5f639fa4e56ba17302177340fbf178fe"),
    "vtss": ("2143cb7c05e3ade9d300b2acdfbf766b", "930f5e781fa61327b2e41610b386698a"),
    "custom vtss": ("fe5d4b4bd949ef6723f241aca2bbd6aa", "bc5cf0a62cc1dfead5ac2bb01d388aac"),
    "adam": ("670e7da8e61abfd1a23e786504a04c1a", "9aa335c85812e9e5ec7bc276ff3c3951"),
    "nsga2": ("6e20123f1d6ad30ee472d9c0b7c83c7e", "9aa335c85812e9e5ec7bc276ff3c3951"),
    "ga": ("5604991eb6865a8e75e8accfaf8f4ecd", "9aa335c85812e9e5ec7bc276ff3c3951"),
}


def build_trial(name, trial_class=Trial):
    return trial_class.model_validate(COMMON_FIELDS | TRIALS[name])


@pytest.mark.parametrize("name", TRIALS)
def test_keys_equal_those_of_stored_studies(name):
    trial = build_trial(name)
    assert (trial.key, trial.pretraining_key) == EXPECTED_KEYS[name]
    assert Trial.model_validate_json(trial.model_dump_json()) == trial


def test_all_optimizers_share_the_classifier_of_adam():
    assert {build_trial(name).finetuning_key for name in ("adam", "nsga2", "ga")} == {build_trial("adam").key}


def test_a_changed_default_changes_no_key_and_causes_no_collision():
    class ChangedPolicy(PolicySpec):
        sampling: str = "fixed"

    class ChangedPretraining(Pretraining):
        policy: ChangedPolicy

    class ChangedTrial(Trial):
        pretraining: ChangedPretraining

    trial = build_trial("search")
    assert ChangedTrial.model_validate(trial.model_dump(mode="json")).key == trial.key
    assert build_trial("search", ChangedTrial).key != trial.key


def test_a_new_field_and_a_new_evaluator_are_always_hashed():
    class ExtendedScoring(Scoring):
        repeat_count: int = 0

    trial = build_trial("search")
    for scoring in (ExtendedScoring(**PROBE_SCORING), Scoring(**PROBE_SCORING, evaluator="new")):
        assert trial.model_copy(update={"scoring": scoring}).key != trial.key


def test_a_stored_scoring_that_no_evaluator_accepts_is_rejected():
    with pytest.raises(ValueError, match="EVALUATORS accepts"):
        Trial.model_validate(COMMON_FIELDS | {"pretraining": None, "scoring": PROBE_SCORING | {"folds": 5}})
