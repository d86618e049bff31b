import pytest
import torch
from torch import nn

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.methods.byol import BYOL
from viewsmith.models.backbones import build_backbone


@pytest.mark.parametrize(("arguments", "momentum"), [({}, 0.99), ({"momentum": 0.5}, 0.5)])
def test_target_network_is_moving_average_of_online_network(arguments, momentum):
    byol = BYOL(build_backbone(BackboneSpec(name="tiny")), **arguments)
    for weight in byol.online.parameters():
        nn.init.ones_(weight)
    initial_weight = next(byol.target.parameters()).clone()
    byol([torch.rand(2, 3, 16, 16)] * 2)
    torch.testing.assert_close(next(byol.target.parameters()), momentum * initial_weight + (1 - momentum))
