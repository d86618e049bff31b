"""Built-in and custom backbones, and their exported weights."""

import sys

import pytest
import torch
import torchvision

from tests.support.trials import CELL, build_default_trial
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.errors import UserError
from viewsmith.core.registry import BACKBONES, compute_code_fingerprint
from viewsmith.experiments.policy_search.stages.backbone_export import load_pretrained_backbone
from viewsmith.experiments.policy_search.stages.confirmation import confirm_champion
from viewsmith.models.backbones import build_backbone, convert_to_exported_weights

CUSTOM_MODULE_SOURCE = """from torch import nn
def build(channels=3):
    return nn.Sequential(nn.Conv2d(channels, 8, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten())
def build_unpooled():
    return nn.Conv2d(3, 8, 3)
"""


@pytest.fixture
def custom_module_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_networks.py").write_text(CUSTOM_MODULE_SOURCE)
    yield tmp_path / "my_networks.py"
    sys.modules.pop("my_networks", None)


@pytest.mark.parametrize("name", BACKBONES)
def test_built_in_backbone_accepts_any_image_size(name):
    backbone = build_backbone(BackboneSpec(name=name))
    for image_size in (4, 24, 45):
        assert backbone(torch.rand(2, 3, image_size, image_size)).shape == (2, backbone.features)


def test_editing_custom_backbone_changes_trial_key(custom_module_path, make_context):
    context = make_context(backbone="my_networks:build")
    trial = build_default_trial(context)
    assert context.run_trials([trial])[0].accuracy > 30
    custom_module_path.write_text(CUSTOM_MODULE_SOURCE.replace("8, 3", "9, 3"))
    assert build_default_trial(make_context(backbone="my_networks:build")).key != trial.key


def test_invalid_custom_backbone_raises_error_with_cause(custom_module_path):
    with pytest.raises(UserError, match="module nowhere"):
        compute_code_fingerprint("nowhere.networks:build")
    with pytest.raises(UserError, match="has no attribute 'biuld'"):
        build_backbone(BackboneSpec(name="my_networks:biuld"))
    with pytest.raises(UserError, match="Pool and flatten"):
        build_backbone(BackboneSpec(name="my_networks:build_unpooled"))


@pytest.mark.parametrize(
    ("name", "torchvision_name"), [("resnet18", "resnet18"), ("torchvision.models:resnet50", "resnet50")]
)
def test_torchvision_loads_exported_weights_and_computes_same_features(name, torchvision_name):
    backbone, reference = (
        build_backbone(BackboneSpec(name=name)).eval(),
        torchvision.models.get_model(torchvision_name).eval(),
    )
    weights = {key: tensor.numpy() for key, tensor in backbone.state_dict().items()}
    reference.load_state_dict(convert_to_exported_weights(BackboneSpec(name=name), weights))
    reference.fc, images = torch.nn.Identity(), torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(backbone(images), reference(images), atol=1e-3, rtol=1e-3)


def test_pretrained_weights_come_from_confirmation_and_are_retrained_if_truncated(make_context, tmp_path):
    context = make_context()
    policy = context.factory.build_default_policy("nnclr")
    confirm_champion(context, CELL, policy, None, [4, 5])
    artifact_paths = sorted(tmp_path.glob("kept/*"))
    assert len(artifact_paths) == 2  # The pretrained and the untrained backbone.
    expected = load_pretrained_backbone(context, CELL, policy, 4, None)
    assert sorted(tmp_path.glob("kept/*")) == artifact_paths
    for path in artifact_paths:
        path.write_bytes(b"")
    actual = load_pretrained_backbone(context, CELL, policy, 4, None)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert expected["network.1.num_batches_tracked"] > 0
