import copy

import pytest
import torch

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.methods.view_batching import embed_views
from viewsmith.models.backbones import build_backbone


@pytest.mark.parametrize("backbone_name", ["tiny", "resnet18"])
def test_concatenated_views_keep_separate_batch_norm_statistics(backbone_name):
    backbone = build_backbone(BackboneSpec(name=backbone_name)).double()
    reference, forward_calls = copy.deepcopy(backbone), []
    backbone.register_forward_hook(lambda *_: forward_calls.append(1))
    views = [torch.randn(4, 3, size, size).double() + index for index, size in enumerate([16, 16, 8, 8, 8])]
    view_outputs = list(embed_views(lambda images: {"features": backbone(images)}, views))
    torch.testing.assert_close([outputs["features"] for outputs in view_outputs], list(map(reference, views)))
    assert len(forward_calls) == 2
    running_statistics = [
        [buffer for buffer in model.buffers() if buffer.dim()] for model in (backbone, reference)
    ]
    torch.testing.assert_close(*running_statistics)
