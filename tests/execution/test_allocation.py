import pytest

from viewsmith.execution.allocation import ResourceAllocation, allocate_resources


@pytest.mark.parametrize(
    ("available", "threads_per_trial", "job_count", "expected"),
    [
        ((2, 0), 1, 1, (2, 0)),
        ((2, 0), 1, 4, (1, 0)),
        ((12, 0), 1, 3, (4, 0)),
        ((12, 0), 2, 3, (4, 0)),
        ((12, 0), 1, 1, (12, 0)),
        ((64, 0), 1, 1, (13, 0)),
        ((1, 0), 4, 1, (4, 0)),
        ((12, 2), 1, 1, (2, 2)),
        ((12, 2), 1, 48, (1, 1)),
    ],
)
def test_fewer_jobs_get_more_cores_and_gpus(available, threads_per_trial, job_count, expected):
    assert allocate_resources(ResourceAllocation(*available), threads_per_trial, job_count, 13) == expected


def test_the_idle_cores_of_a_last_round_count_toward_the_duration():
    # With 4 cores, five jobs of five trials take 5 × 2 trial durations. With 2 cores, they take 3 × 3.
    assert allocate_resources(ResourceAllocation(4, 0), 1, 5, 5) == (2, 0)
