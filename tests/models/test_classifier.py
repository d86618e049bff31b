import pytest
from torch import nn

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.models.backbones import build_backbone
from viewsmith.models.classifier import build_classifier


@pytest.mark.parametrize(
    ("head", "frozen_count", "trained_count"), [("linear", 0, 12), ("block", 0, 9), ("frozen_block", 6, 3)]
)
def test_vtss_classifiers_have_the_convolutions_of_the_paper(head, frozen_count, trained_count):
    layers = build_classifier(build_backbone(BackboneSpec(name="vtss")), 10, head).modules()
    actual = [
        (layer.out_channels, layer.weight.requires_grad) for layer in layers if isinstance(layer, nn.Conv2d)
    ]
    assert actual == [(192, False)] * frozen_count + [(192, True)] * trained_count
