"""The memory and time limit that jobs request from a cluster."""

from viewsmith.configuration.config import Config
from viewsmith.data.sources import inspect_sources
from viewsmith.experiments.study import Study
from viewsmith.orchestration.resource_requests import ResourceEstimator

CELL_NAME = "cifar10-nnclr-bs256"


def estimate_request(rule="retrain_champion", name=CELL_NAME, attempt=1, dataset=None, **settings):
    config = Config(datasets=[{"name": "cifar10"} | (dataset or {})], **settings)
    estimator = ResourceEstimator(Study(config, inspect_sources(config).sizes))
    return estimator.estimate_request(rule, name, 1, attempt)


def test_requests_grow_with_image_size_work_and_attempt_up_to_the_cluster_limits():
    default_request = estimate_request()
    for request in (estimate_request(attempt=2), estimate_request(dataset={"image_size": 64})):
        assert request.mem_mb > default_request.mem_mb and request.runtime > default_request.runtime
    assert estimate_request("train_baselines").runtime < default_request.runtime
    assert estimate_request(attempt=11, cluster={"minutes": 90, "gigabytes": 8}) == (8000, 90)


def test_backbone_export_requests_enough_to_repeat_the_confirmation():
    assert estimate_request("export_backbone") == estimate_request("confirm_champion")


def test_search_with_a_budget_in_hours_requests_that_time_with_a_margin():
    request = estimate_request(
        "search_policies", f"{CELL_NAME}-evolve-seed0", search={"budget": {"hours": 2}}
    )
    assert request.runtime == 190
