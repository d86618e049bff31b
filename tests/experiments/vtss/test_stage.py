import numpy as np

from tests.support.trials import install_graph_streams, train_trials
from viewsmith.experiments.vtss.arms import list_arms
from viewsmith.experiments.vtss.settings import VtssConfig
from viewsmith.experiments.vtss.stage import build_trial

SETTINGS = VtssConfig(width=8, batch_size=16, pretext={"images": 64}, classifier={"images": 64})


def build_arm_trial(context, **arm_fields):
    arm = next(arm for arm in list_arms(SETTINGS, True) if arm_fields.items() <= arm._asdict().items())
    return build_trial(arm, context.factory, SETTINGS, 0)


def test_frozen_blocks_keep_their_pretrained_weights(make_context):
    context = make_context()
    trial = build_arm_trial(context, task="rotation")
    backbone_weights, classifier_weights = (
        context.runner.load_weights(trial.model_copy(update={"keep": keep}))
        for keep in ("backbone", "classifier")
    )
    frozen_names = [name for name in classifier_weights if name.startswith("0.0.")]
    assert len(frozen_names) == 6 * 6
    for name in frozen_names:
        assert np.array_equal(
            classifier_weights[name], backbone_weights[name.replace("0.0.", "network.", 1)]
        ), name


def test_a_graph_is_reused_only_for_the_same_task_and_head(make_context):
    context = make_context()
    trials = [
        build_arm_trial(context, task="rotation"),
        build_arm_trial(context, task="rotation", value=3),
        build_arm_trial(context, task="supervised_3"),
        build_arm_trial(context, task="no_pretext"),
    ]
    expected = train_trials(context, *trials)
    assert train_trials(install_graph_streams(context, 1), *trials) == expected


def test_equivalent_arms_have_equal_trials(make_context):
    context = make_context()
    assert build_arm_trial(context, experiment="conflict") == build_arm_trial(context, experiment="tasks")
    full, center = (build_arm_trial(context, task="translation", value=crop) for crop in ("full", "center"))
    assert full.pretraining == center.pretraining and full != center
    all_classes = build_arm_trial(context, classes=10)
    assert build_arm_trial(context, value="90+180+270") == all_classes != build_arm_trial(context, classes=8)
