"""How the workflow reports an invalid config, unsuitable hardware and a failed job."""

import pytest

from tests.support.workflows import REPOSITORY_ROOT, list_executed_rules


def test_default_config_without_a_gpu_suggests_the_demo(run_snakemake, tmp_path):
    arguments = ["--cores", "12", "--resources", "gpu=2"]
    output = run_snakemake(tmp_path, *arguments, config_paths=[], should_succeed=False)
    assert "make demo" in output
    assert not list_executed_rules(output)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"search": {"populaton": 4}}, 'unknown key "populaton" (did you mean "population"?)'),
        ({"datasets": [{"name": "mine", "path": "nowhere"}]}, "nowhere does not exist"),
    ],
)
def test_invalid_config_fails_before_any_job(run_snakemake, tmp_path, overrides, message):
    assert message in run_snakemake(tmp_path, "--cores", "2", overrides=overrides, should_succeed=False)
    assert not (tmp_path / "results").exists()


def test_companion_study_without_labels_fails_before_any_job(run_snakemake, make_image_directory, tmp_path):
    make_image_directory({".": 30})
    output = run_snakemake(
        tmp_path,
        "--dry-run",
        config_paths=[REPOSITORY_ROOT / "config/vtss-demo.yaml"],
        overrides={"datasets": [{"name": "mine", "path": "photos"}]},
        should_succeed=False,
    )
    assert "`vtss` needs labels, and mine has none" in output


def test_failed_job_prints_its_error_last_and_leaves_no_output(run_snakemake, tmp_path):
    download_directory = tmp_path / "data/downloads/cifar10"
    download_directory.mkdir(parents=True)
    (download_directory / "cifar-10-binary.tar.gz").write_text("<html>")
    overrides = {"datasets": [{"name": "cifar10"}]}
    output = run_snakemake(tmp_path, "--cores", "2", overrides=overrides, should_succeed=False)
    assert "does not have the MD5 checksum" in "".join(output.splitlines()[-6:])
    assert not list(tmp_path.glob("results/smoke/data/*"))
