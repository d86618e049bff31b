import pytest
import torch
import torch.nn.functional as F

from viewsmith.models.layers import QuadrantMeans


@pytest.mark.parametrize("size", [2, 5, 8])
def test_quadrant_means_match_adaptive_average_pooling(size):
    feature_maps = torch.randn(2, 3, size, size)
    torch.testing.assert_close(QuadrantMeans()(feature_maps), F.adaptive_avg_pool2d(feature_maps, 2))
