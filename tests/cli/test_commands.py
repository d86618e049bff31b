import json
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from tests.support.workflows import FAST_SAMPLE_DATASET
from viewsmith.augment.policy import save_policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.cli.app import app
from viewsmith.cli.evaluate import evaluate_policy
from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset
from viewsmith.data.prepared import PreparedData


@pytest.fixture
def run_evaluate(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides_path = tmp_path_factory.mktemp("config") / "overrides.yaml"
    overrides_path.write_text(json.dumps({"datasets": [FAST_SAMPLE_DATASET]}))
    options = ["--configfile", "smoke", "--configfile", str(overrides_path)]
    return lambda *arguments: CliRunner().invoke(app, ["evaluate", *arguments, *options])


def parse_last_line(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1])


def test_evaluate_accepts_default_none_and_a_policy_file(run_evaluate, tmp_path):
    default, none = parse_last_line(run_evaluate("default")), parse_last_line(run_evaluate("none"))
    reseeded_accuracies = [
        parse_last_line(run_evaluate("default", "--seed", seed))["accuracy"] for seed in "89"
    ]
    assert (default["images_seen"], none["images_seen"]) == (224, 0)
    assert min(default["seconds"], default["setup_seconds"]) > 0
    assert set(reseeded_accuracies) != {default["accuracy"]}  # two, since one may tie by chance
    assert not list(tmp_path.iterdir())
    save_policy(build_default_policy("nnclr", 16).model_copy(update={"views": ()}), "policy.json")
    assert parse_last_line(run_evaluate("policy.json"))["accuracy"] == default["accuracy"]


def test_evaluate_reuses_the_splits_of_the_study(make_image_directory, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    directory = make_image_directory({"a": 20, "b": 20})
    dataset = DatasetConfig(name="photos", path=str(directory), image_size=16)
    prepare_dataset(dataset, "", "results/study/data/photos.h5")
    assignments = pd.read_csv(path := "results/study/data/photos.splits.csv", dtype=str)
    assignments.replace({"test": "validation", "validation": "test"}).to_csv(path, index=False)
    prepare_dataset(dataset, "", "results/study/data/photos.h5")
    opened_data = []
    monkeypatch.setattr(
        "viewsmith.data.prepared.PreparedData",
        lambda path: opened_data.append(PreparedData(path)) or opened_data[-1],
    )
    config = Config(name="study", datasets=[dataset], backbone="tiny", device="cpu", threads_per_trial=1)
    evaluate_policy(config, "none", 0, 0)
    assert opened_data[0].sizes["validation"] == 8
    assert opened_data[0].fingerprints == PreparedData("results/study/data/photos.h5").fingerprints


def test_a_missing_policy_is_named(run_evaluate):
    result = run_evaluate("nowhere.json")
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert "Cannot read the policy nowhere.json" in str(result.exception)


def test_slurm_is_rejected_without_sbatch(monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.chdir(tmp_path)
    assert "needs sbatch" in str(CliRunner().invoke(app, ["run", "smoke", "--slurm"]).exception)


@pytest.mark.parametrize(
    ("arguments", "suffix"),
    [
        (["export", "policy.json"], "py"),
        (["preview", "--configfile", "smoke"], "png"),
        (["preview", "--configfile", "smoke"], "pdf"),
    ],
)
def test_an_output_replaces_only_an_earlier_output(monkeypatch, tmp_path, arguments, suffix):
    monkeypatch.chdir(tmp_path)
    save_policy(build_default_policy("nnclr", 16), "policy.json")
    (tmp_path / f"user_file.{suffix}").write_text("user_file")
    for _ in range(2):
        assert CliRunner().invoke(app, [*arguments, "-o", f"output.{suffix}"]).exit_code == 0
    refused = CliRunner().invoke(app, [*arguments, "-o", f"user_file.{suffix}"])
    assert f"user_file.{suffix} exists, and is not an earlier output" in str(refused.exception)
    assert (tmp_path / f"user_file.{suffix}").read_text() == "user_file"


@pytest.mark.parametrize(("name", "encoding"), [("2024-13-45", "utf-8"), ("study", "utf-16")])
def test_a_config_that_snakemake_cannot_parse_is_named(monkeypatch, tmp_path, name, encoding):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text(f"name: {name}\ndatasets: [{{name: sample}}]", encoding)
    assert "cannot read the config a.yaml" in str(CliRunner().invoke(app, ["run", "a.yaml"]).exception)


def test_preview_keeps_another_figure_under_the_default_name(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Figure().savefig("preview.png")
    expected = (tmp_path / "preview.png").read_bytes()
    result = CliRunner().invoke(app, ["preview", "--configfile", "smoke"])
    assert "preview.png exists" in str(result.exception)
    assert (tmp_path / "preview.png").read_bytes() == expected


def test_help_imports_no_heavy_library():
    code = "import sys, viewsmith.cli.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in modules
    assert not {"numpy", "pydantic", "snakemake", "torch"} & set(modules)
