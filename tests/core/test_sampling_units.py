import numpy as np
import pytest

from viewsmith.core.sampling_units import average_by_unit, compute_unit_weights


def test_a_group_counts_once_per_class():
    metadata = {
        "weights": np.full(8, 1 / 4),
        "groups": np.array([0, 0, 0, 1, 1, 2, 2, 2]),
        "labels": np.array([0, 0, 0, 0, 1, 1, 1, 1]),
    }
    is_correct = np.array([[1, 1, 0, 1, 0, 1, 1, 1]])
    assert compute_unit_weights(**metadata) == pytest.approx([0.5, 1, 0.5])
    assert average_by_unit(is_correct, **metadata)[0] == pytest.approx([2 / 3, 1 / 2, 1])
