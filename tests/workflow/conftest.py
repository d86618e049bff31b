"""Workflow tests run Snakemake as users do, in directories outside the checkout.

Most of them fork their processes from tests/support/fork_server.py, which saves the import time of every job.
test_interruptions.py and tests/slurm/ start new interpreters.
"""

from functools import partial

import numpy as np
import pytest
import yaml

from tests.support import workflows

SAMPLE_PATH = workflows.REPOSITORY_ROOT / "src/viewsmith/data/sample/fashion_mnist.npz"


@pytest.fixture(scope="session")
def preloaded_python():
    with workflows.start_fork_server() as python:
        yield python


@pytest.fixture(scope="session")
def smoke_config_path(tmp_path_factory):
    """The path of a copy of smoke.yaml whose dataset is a subset of the built-in sample.

    The subset is faster to prepare and to score. tests/slurm/ runs the original config.
    """
    directory = tmp_path_factory.mktemp("smoke_config")
    with np.load(SAMPLE_PATH) as sample:
        arrays = {key: sample[key][:: 5 if key.startswith("train") else 1] for key in sample}
    arrays["test_images"][1], arrays["test_labels"][1] = arrays["test_images"][0], arrays["test_labels"][0]
    np.savez(directory / "sample.npz", **arrays)  # the duplicate gives the test split a group of two images
    config = yaml.safe_load(workflows.SMOKE_CONFIG_PATH.read_text())
    config["datasets"][0]["path"] = str(directory / "sample.npz")
    (directory / "smoke.yaml").write_text(yaml.safe_dump(config))
    return directory / "smoke.yaml"


@pytest.fixture(scope="session")
def run_snakemake(preloaded_python, smoke_config_path):
    return partial(workflows.run_snakemake, python=preloaded_python, config_paths=[smoke_config_path])


@pytest.fixture(scope="session")
def smoke_directory(run_snakemake, tmp_path_factory):
    """The working directory of a finished run of smoke.yaml, with Snakemake's output in `output.txt`.

    Tests must not modify it. Mark them with `xdist_group("smoke")`, so that only one worker runs the study.
    """
    directory = tmp_path_factory.mktemp("smoke")
    output = run_snakemake(directory, "--cores", "12", "--resources", "gpu=2", overrides={"device": "auto"})
    (directory / "output.txt").write_text(output)
    return directory


@pytest.fixture(scope="session")
def smoke_results(smoke_directory):
    return smoke_directory / "results/smoke"
