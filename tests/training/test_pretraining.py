import numpy as np
import pytest
import torch
from lightly.utils.debug import std_of_l2_normalized
from torch._subclasses.fake_tensor import FakeTensorMode

from tests.support.trials import (
    CELL,
    COLLAPSING_POLICY,
    METHODS,
    build_default_trial,
    build_policy_trial,
    train_trials,
)
from viewsmith.augment import views
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import RECIPES, build_default_policy
from viewsmith.configuration.cells import Cell
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.errors import UserError
from viewsmith.core.policy import Operator
from viewsmith.core.pretext_tasks import get_pretext_task
from viewsmith.core.trial import Compute
from viewsmith.methods.base import get_method_class
from viewsmith.models.backbones import build_backbone
from viewsmith.training import backbone_training
from viewsmith.training.pretraining import (
    PretrainingObjective,
    build_pretraining_spec,
    compute_normalized_std,
)

TINY = BackboneSpec(name="tiny")


def build_spec(context, trial):
    return build_pretraining_spec(build_backbone(TINY), trial, context.trainer.get_loader("train"))


@pytest.mark.parametrize("method", METHODS)
def test_pretraining_lowers_the_loss(make_context, method):
    context = make_context(pretrain={"images": 1280})
    (outcome,) = train_trials(context, build_default_trial(context, CELL._replace(method=method)))
    losses = [loss for _, loss in outcome.pretrain_losses]
    assert (outcome.status, outcome.images_seen) == ("ok", 1280)
    assert np.mean(losses[-5:]) < np.mean(losses[:3]) - 0.1
    assert outcome.accuracy > 65


def test_rotation_prediction_learns_its_task(make_context):
    context = make_context(pretrain={"epochs": 14})
    (outcome,) = context.run_trials([build_default_trial(context, CELL._replace(method="rotation"))])
    assert outcome.status == "ok"
    assert outcome.pretrain_losses[-1][1] < np.log(4) / 2


def test_bfloat16_losses_are_close_to_float32_losses(make_context):
    def compute_loss_sum(precision):
        context = make_context(precision=precision)
        torch.manual_seed(0)
        spec = build_spec(context, build_default_trial(context, Cell("sample", "swav", 8)))
        batch, stream = next(spec.iterate_batches(0)), context.trainer.streams[0]
        training_step = stream.get_training_step(spec.graph_key, spec.objective, spec.optimizer, batch)
        for _ in range(2):
            training_step(batch, 1e-4)
        return training_step.pop_loss_sum()

    expected, actual = compute_loss_sum("float32"), compute_loss_sum("bfloat16")
    assert actual != expected
    assert actual == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("method", RECIPES)
def test_identical_views_need_one_forward_pass_for_the_same_losses(make_context, monkeypatch, method):
    context = make_context(pretrain={"images": 96, "optimizer": "thesis", "learning_rate": 1e-4})
    policy = Policy(sampling="fixed", operators=[Operator(name="Rotate", intensity=9)], views=[{"count": 2}])
    trial = build_policy_trial(context, policy, CELL._replace(method=method))
    assert len(next(build_spec(context, trial).iterate_batches(0))) == 1
    (actual,) = train_trials(context, trial)
    monkeypatch.setattr(Policy, "has_identical_views", False)
    (expected,) = train_trials(context, trial)
    np.testing.assert_allclose(actual.pretrain_losses, expected.pretrain_losses, atol=1e-3)


def test_a_batch_size_above_the_dataset_size_still_trains(make_context):
    context = make_context(pretrain={"epochs": 2})
    (outcome,) = train_trials(context, build_default_trial(context, CELL._replace(batch_size=1000)))
    assert (outcome.images_seen, len(outcome.pretrain_losses)) == (512, 2)


@pytest.mark.parametrize("method", METHODS)
def test_constant_views_give_the_status_collapsed(make_context, method):
    context = make_context(pretrain={"images": 96})
    (outcome,) = context.run_trials(
        [build_policy_trial(context, COLLAPSING_POLICY, CELL._replace(method=method))]
    )
    assert outcome.status == "collapsed"


def test_collapse_is_detected_behind_the_batch_norm_of_a_head(make_context, monkeypatch):
    context, backbone = make_context(pretrain={"images": 32}), build_backbone(TINY)
    backbone.network.register_forward_hook(lambda module, inputs, features: 1 + features / 100)
    monkeypatch.setattr(backbone_training, "build_backbone", lambda *_: backbone)
    (outcome,) = train_trials(context, build_default_trial(context, CELL._replace(method="simsiam")))
    assert outcome.status == "collapsed"


def test_normalized_std_equals_that_of_lightly_rescaled():
    projections = torch.randn(64, 16) + 1
    assert compute_normalized_std(projections) == pytest.approx(4 * std_of_l2_normalized(projections).item())


def test_an_unsupported_view_count_is_a_user_error(make_context):
    context = make_context(pretrain={"epochs": 1, "swav_views": "thesis"})
    with pytest.raises(UserError, match="makes 6 views, and nnclr takes 2"):
        context.run_trials([build_policy_trial(context, context.factory.build_default_policy("swav"))])


class FakeGpuMode(FakeTensorMode):
    def __deepcopy__(self, memo):  # BYOL copies its network, and the copy must stay in this mode.
        return self


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
@pytest.mark.parametrize("method", METHODS)
def test_views_and_loss_stay_on_a_fake_gpu_without_synchronizing(monkeypatch, method):
    monkeypatch.setattr(views, "Generator", lambda device: torch.Generator())
    monkeypatch.setattr(views, "_compute_scale_and_shift", views._compute_scale_and_shift.__wrapped__)
    monkeypatch.setattr(torch, "rand", lambda shape, **_: torch.empty(shape, device="cuda"))
    operators = [
        Operator(name=name, intensity=spec.high, probability=0.5) for name, spec in OPERATORS.items()
    ]
    policy = build_default_policy(method, 32, "thesis").with_operators(operators, "random")
    compute = Compute(device="cpu", precision="float32", threads=1)
    with FakeGpuMode(), torch.device("cuda"):
        network = get_method_class(method)(build_backbone(TINY), *filter(None, [get_pretext_task(method)]))
        objective = PretrainingObjective(network, compute, view_copy_count=1)
        images = torch.empty(4, 3, 32, 32, dtype=torch.uint8)
    with images.fake_mode, torch.no_grad():
        loss = objective(*views.ViewGenerator(policy, 0, images.device).generate_network_inputs(images))
    assert (loss.device.type, loss.shape) == ("cuda", ())
