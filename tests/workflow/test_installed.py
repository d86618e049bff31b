"""Runs the examples in the docs with a built wheel, outside the checkout."""

import re
import shlex
import shutil
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from PIL import Image

from tests.support.datasets import generate_noise_image
from tests.support.workflows import (
    CLI_ARGUMENTS,
    FAST_SAMPLE_DATASET,
    REPOSITORY_ROOT,
    SMOKE_CONFIG_PATH,
    read_result_table,
    run_command,
    start_fork_server,
)

pytestmark = pytest.mark.xdist_group("installed")
# Replaces the half-hour budget that `viewsmith init` writes.
MINIMAL_BUDGET = {
    "pretrain": {"images": 128},
    "search": {"population": 3, "budget": {"trials": 5}},
    "select": {"top": 1, "seeds": 1},
    "confirm": {"seeds": 2},
    "explain": {"knockout_seeds": 0, "retests": 0},
}


def install_wheel(site_directory):
    (wheel_path,) = WheelBuilder(str(REPOSITORY_ROOT)).build(
        directory=str(site_directory), versions=["standard"]
    )
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(site_directory)


@contextmanager
def start_installed_python(site_directory):
    """Yields a Python executable that imports viewsmith and finds its workflow in `site_directory`."""
    with start_fork_server(PYTHONPATH=str(site_directory)) as python:
        code = "from viewsmith.cli.environment import WORKFLOW_DIRECTORY; print(WORKFLOW_DIRECTORY)"
        assert run_command([python, "-c", code]).startswith(str(site_directory))
        yield python


@pytest.fixture(scope="module")
def installed_python(tmp_path_factory):
    site_directory = tmp_path_factory.mktemp("site")
    install_wheel(site_directory)
    with start_installed_python(site_directory) as python:
        yield python


def run_cli(python, directory, command_line):
    return run_command([python, *CLI_ARGUMENTS, *shlex.split(command_line, comments=True)[1:]], directory)


def read_code_blocks(page_name):
    return re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs" / page_name).read_text(), re.DOTALL)


def test_tutorial_commands_and_code_run(installed_python, tmp_path):
    for index, image in enumerate(generate_noise_image(60, 32, 40, 3)):
        class_directory = tmp_path / "photos" / ("<b>", "=1+1", "[red]")[index % 3]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(class_directory / f"{index}.png")
    tutorial = (REPOSITORY_ROOT / "docs/tutorial.md").read_text()
    outputs = {}
    for command_line, command_name in re.findall(r"^    (viewsmith (\w+).*)", tutorial, re.MULTILINE):
        outputs[command_name] = run_cli(installed_python, tmp_path, command_line)
        if command_name == "init":
            config_path = tmp_path / "viewsmith.yaml"
            config = yaml.safe_load(config_path.read_text())
            config_path.write_text(yaml.safe_dump(config | MINIMAL_BUDGET | {"batch_sizes": [128]}))
    run_command([installed_python, "-c", "\n".join(read_code_blocks("tutorial.md"))], tmp_path)

    results_directory = tmp_path / "results/photos"
    verdict = (results_directory / "verdict.txt").read_text()
    assert "3 classes: <b> (20), =1+1 (20), [red] (20)." in outputs["init"]
    assert re.search(r"About \d+ \w+ on \d+ cores?: \d+ trials", outputs["estimate"])
    assert outputs["run"].endswith(verdict)
    assert outputs["status"].endswith(verdict)
    assert Image.open(tmp_path / "preview.png").width > 500
    assert "the classes &lt;b&gt;, =1+1" in (results_directory / "report.html").read_text()
    for table_path in results_directory.glob("tables/*"):
        assert not re.search(r'(?m)(^|,)"?=', table_path.read_text())  # no cell is a spreadsheet formula
    assert "Nothing to be done" in run_cli(installed_python, tmp_path, "viewsmith run")


def test_unlabeled_multispectral_images_with_a_custom_backbone(installed_python, tmp_path):
    np.savez(tmp_path / "tiles.npz", images=generate_noise_image(80, 16, 16, 13).astype(np.uint16) * 40)
    backbone_code = next(block for block in read_code_blocks("extending.md") if "my_networks" in block)
    (tmp_path / "my_networks.py").write_text(backbone_code)
    overrides = MINIMAL_BUDGET | {
        "datasets": [{"name": "tiles", "path": "tiles.npz", "image_size": 16}],
        "backbone": "my_networks:build",
        "seeds": [0],
        "retrain": {"epochs": [1], "seeds": 2},
    }
    (tmp_path / "tiles.yaml").write_text(yaml.safe_dump(overrides))
    run_cli(installed_python, tmp_path, "viewsmith run smoke --configfile tiles.yaml")

    evaluations = read_result_table(tmp_path, "evaluations")
    assert set(evaluations["metric"]) == {"rank"}  # noise has no canonical orientation
    assert set(evaluations["status"]) == {"ok"}
    assert not evaluations["policy"].str.contains("Hue|Color|Grayscale").any()
    assert read_result_table(tmp_path, "verdicts")["recommendation"].tolist() == ["default"]
    assert "labeled test images would settle" in (tmp_path / "results/smoke/report.html").read_text()
    assert (tmp_path / "results/smoke/backbones/tiles-nnclr-bs32.pt").exists()


def test_documented_extensions_run(tmp_path):
    site_directory = tmp_path / "site"
    install_wheel(site_directory)
    for block in read_code_blocks("extending.md"):
        for path, code in re.findall(r"^# src/(\S+)\n(.*?)(?=^# src/|\Z)", block, re.DOTALL | re.MULTILINE):
            with (site_directory / path).open("a") as file:
                file.write(f"\n{code}")
    shutil.copy(SMOKE_CONFIG_PATH, tmp_path)
    overrides = {
        "datasets": [FAST_SAMPLE_DATASET],
        "studies": ["search", "untrained"],
        "fitness": {"metric": "centroid"},
        "methods": ["vicreg"],
        "seeds": [0],
        "constraints": {"pin": {"Gamma": 1.5}},
        "search": {"strategies": ["climb"]},
    }
    (tmp_path / "extended.yaml").write_text(yaml.safe_dump(overrides))

    with start_installed_python(site_directory) as python:
        targets = " ".join(
            f"results/smoke/tables/{name}.csv" for name in ("evaluations", "statuses", "untrained")
        )
        run_cli(python, tmp_path, f"viewsmith run smoke.yaml {targets} --configfile extended.yaml")
        evaluations = read_result_table(tmp_path, "evaluations")
        (tmp_path / "policy.json").write_text(evaluations["policy"][0])
        exported_code = run_cli(python, tmp_path, "viewsmith export policy.json")

    combinations = evaluations[["method", "strategy", "metric", "status"]].drop_duplicates()
    assert combinations.values.tolist() == [["vicreg", "climb", "centroid", "ok"]]
    assert evaluations["policy"].str.contains("Gamma").all()
    assert "adjust_gamma" in exported_code
    assert read_result_table(tmp_path, "statuses").values.tolist() == [["climb", "ok", len(evaluations)]]
    assert read_result_table(tmp_path, "untrained")["seed"].tolist() == [0]
