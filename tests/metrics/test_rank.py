import numpy as np
import pytest
import torch
from scipy import stats

from viewsmith.metrics.rank import compute_effective_rank


def compute_reference_rank(features):
    return np.exp(stats.entropy(np.linalg.svd(features, compute_uv=False))) / features.shape[1]


def test_sample_scores_average_to_the_effective_rank_and_approximate_jackknife_pseudovalues():
    mixing_matrix = np.random.default_rng(1).normal(size=(12, 12))
    features = np.random.default_rng(0).normal(size=(400, 12)) @ mixing_matrix
    standardized = stats.zscore(features)
    expected_rank = compute_reference_rank(standardized)
    pseudovalues = [
        400 * expected_rank - 399 * compute_reference_rank(np.delete(standardized, row, 0))
        for row in range(400)
    ]
    sample_scores = compute_effective_rank(torch.tensor(features)).numpy()
    assert sample_scores.mean() == pytest.approx(expected_rank)
    np.testing.assert_allclose(sample_scores, pseudovalues, atol=0.02)


def test_constant_features_have_rank_zero():
    assert compute_effective_rank(torch.ones(9, 4)).tolist() == [0] * 9
