import pytest
import torch
from torch import nn

from tests.support.graph_replay import capture_graph
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.trial import Compute
from viewsmith.methods.base import get_method_class
from viewsmith.models.backbones import build_backbone
from viewsmith.training.pretraining import PretrainingObjective
from viewsmith.training.steps import OptimizerConfig, TrainingStep

CPU = Compute(device="cpu", precision="float32", threads=1)


class RegressionObjective(nn.Module):
    def __init__(self, preprocess):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.preprocess = nn.Linear(4, 1), preprocess

    def forward(self, inputs):
        return (self.layer(self.preprocess(inputs)) - 1).square().mean()


@pytest.mark.parametrize(
    ("preprocess", "capturer", "message"),
    [
        (lambda inputs: torch.tensor(inputs.tolist()), capture_graph, "differs from an eager step"),
        (lambda inputs: inputs, lambda run_step: lambda: None, "differs from an eager step"),
        (lambda inputs: inputs * inputs.max().item(), capture_graph, "would wait for the GPU"),
    ],
    ids=["inputs captured as constants", "empty graph", "synchronization"],
)
def test_an_incorrect_graph_falls_back_to_eager_steps(caplog, preprocess, capturer, message):
    captured_step, eager_step = (
        TrainingStep(RegressionObjective(preprocess), OptimizerConfig("adam")) for _ in range(2)
    )
    batch = [torch.randn(8, 4)]
    captured_step.capture_graph(capturer, batch)
    for training_step in (captured_step, eager_step):
        training_step(batch, 0.1)
    assert message in caplog.text
    assert not captured_step.has_graph
    assert torch.equal(captured_step.objective.layer.weight, eager_step.objective.layer.weight)


@pytest.mark.parametrize("method", ["simsiam", "nnclr"])
def test_graph_verification_accepts_rounding_errors_and_rejects_a_wrong_running_mean(caplog, method):
    def is_graph_accepted(running_mean_error):
        torch.manual_seed(0)
        backbone = build_backbone(BackboneSpec(name="tiny"))
        objective = PretrainingObjective(get_method_class(method)(backbone), CPU, view_copy_count=1)
        # This noise emulates a GPU, whose order of summation varies between runs.
        objective.register_forward_pre_hook(
            lambda _, views: tuple(view * (1 + 1e-7 * torch.randn_like(view)) for view in views)
        )
        running_mean = objective.method.predictor.layers[1].running_mean
        training_step = TrainingStep(objective, OptimizerConfig("adamw"))
        training_step.capture_graph(
            lambda run_step: lambda: (run_step(), running_mean.add_(running_mean_error)),
            list(torch.randn(2, 32, 3, 16, 16)),
        )
        return training_step.has_graph

    assert is_graph_accepted(0)
    assert not is_graph_accepted(1e-3)
    assert "in buffer method.predictor.layers.1.running_mean" in caplog.text
