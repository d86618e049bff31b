import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightly.utils.benchmarking.knn import knn_predict

from viewsmith.metrics.probes import RIDGE_PENALTIES, RidgeProbe, compute_knn_votes

# More images than features, and fewer.
SHAPES = pytest.mark.parametrize(("image_count", "feature_count"), [(120, 10), (40, 90)])


def generate_clusters(image_count, feature_count, seed):
    generator = np.random.default_rng(seed)
    labels = generator.choice(3, image_count, p=[0.5, 0.3, 0.2])
    centers = np.random.default_rng(0).normal(size=(3, feature_count)) * 0.4
    features = centers[labels] + generator.normal(size=(image_count, feature_count))
    return torch.tensor(features + 3, dtype=torch.float32), torch.tensor(labels)


def split_into_blocks(features, labels):
    return zip(features.split(7), labels.split(7), strict=True)


def build_design_matrix(features, train_features):
    standardized = (features - train_features.mean(dim=0)) / train_features.std(dim=0)
    return np.column_stack([standardized.double().numpy(), np.ones(len(features))])


def solve_normal_equations(design, penalty, weights=1):
    """Returns the map from targets to coefficients. The last column is an unpenalized intercept."""
    penalties = np.diag([float(penalty)] * (design.shape[1] - 1) + [0])
    return np.linalg.solve(design.T * weights @ design + penalties, design.T * weights)


def predict_by_refitting(design, labels, penalty, weights, groups):
    return [
        row @ solve_normal_equations(design, penalty, weights * (groups != group)) @ np.eye(3)[labels]
        for row, group in zip(design, groups, strict=True)
    ]


@SHAPES
def test_ridge_probe_solves_the_normal_equations(image_count, feature_count):
    features, labels = generate_clusters(image_count, feature_count, seed=1)
    queries, _ = generate_clusters(300, feature_count, seed=2)
    design, targets = build_design_matrix(features, features), np.eye(3)[labels]

    def compute_generalized_error(penalty):
        hat_matrix = design @ solve_normal_equations(design, penalty)
        return ((targets - hat_matrix @ targets) ** 2).sum() / (image_count - hat_matrix.trace()) ** 2

    probe = RidgeProbe(split_into_blocks(features, labels), 3)
    penalty = min(feature_count * RIDGE_PENALTIES, key=compute_generalized_error)
    assert probe.penalty == penalty
    expected = build_design_matrix(queries, features) @ solve_normal_equations(design, penalty) @ targets
    np.testing.assert_allclose(probe.predict_scores(queries), expected, atol=1e-5)
    expected = predict_by_refitting(design, labels, penalty, 1, np.arange(image_count))
    np.testing.assert_allclose(probe.predict_left_out_scores(features, labels), expected, atol=1e-5)


@SHAPES
def test_balanced_ridge_probe_solves_the_weighted_normal_equations(image_count, feature_count):
    features, labels = generate_clusters(image_count, feature_count, seed=1)
    class_weights = image_count / (3 * labels.bincount().double())
    weights = class_weights[labels].numpy()
    centered = features.double().numpy() - np.average(features, 0, weights)
    standardized = centered / np.sqrt(weights @ centered**2 / (image_count - 1))
    design = np.column_stack([standardized, np.ones(image_count)])

    probe = RidgeProbe(split_into_blocks(features, labels), 3, class_weights)
    expected = design @ solve_normal_equations(design, probe.penalty, weights) @ np.eye(3)[labels]
    np.testing.assert_allclose(probe.predict_scores(features), expected, atol=1e-5)
    expected = predict_by_refitting(design, labels, probe.penalty, weights, np.arange(image_count))
    np.testing.assert_allclose(probe.predict_left_out_scores(features, labels), expected, atol=1e-5)
    # The clipping makes one group larger than the 10 features.
    groups = np.random.default_rng(0).integers(0, 30, image_count).clip(min=8)
    actual = probe.predict_left_out_scores(features, labels, torch.tensor(groups))
    expected = predict_by_refitting(design, labels, probe.penalty, weights, groups)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("feature_count", [5, 500])
def test_ridge_probe_predicts_the_majority_class_from_constant_features(feature_count):
    _, labels = generate_clusters(50, feature_count, seed=1)
    probe = RidgeProbe(split_into_blocks(torch.ones(50, feature_count), labels), 3)
    assert probe.predict_scores(torch.ones(4, feature_count)).argmax(dim=1).tolist() == [0] * 4


def test_ridge_probe_is_invariant_to_large_means_and_single_class_blocks():
    (features, labels), (queries, _) = generate_clusters(3000, 40, seed=1), generate_clusters(300, 40, seed=2)
    order = labels.argsort()
    shifted_probe = RidgeProbe(split_into_blocks(features[order] + 1000, labels[order]), 3)
    expected = RidgeProbe([(features, labels)], 3).predict_scores(queries).argmax(dim=1)
    assert torch.equal(shifted_probe.predict_scores(queries + 1000).argmax(dim=1), expected)


def test_knn_predictions_equal_those_of_lightly():
    (features, labels), (queries, _) = generate_clusters(100, 10, seed=1), generate_clusters(50, 10, seed=2)
    expected = knn_predict(F.normalize(queries), F.normalize(features).T, labels, 3, 20, 0.1)[:, 0]
    votes = compute_knn_votes(split_into_blocks(features, labels), 3, queries.split(9))
    assert torch.equal(torch.cat(list(votes)).argmax(dim=1), expected)
