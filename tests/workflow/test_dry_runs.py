"""Snakemake can plan the jobs of every built-in config."""

import pytest

from tests.support.workflows import REPOSITORY_ROOT, list_executed_rules

CONFIG_PATHS = sorted(REPOSITORY_ROOT.glob("config/*.yaml"))


@pytest.mark.parametrize("config_path", CONFIG_PATHS, ids=lambda path: path.stem)
def test_dry_run_of_a_built_in_config_plans_the_report(run_snakemake, tmp_path, config_path):
    arguments = ["--dry-run", "--cores", "12", "--resources", "gpu=2"]
    assert "build_report" in list_executed_rules(
        run_snakemake(tmp_path, *arguments, config_paths=[config_path])
    )
