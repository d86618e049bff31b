"""No command replaces or deletes a user's file."""

from pathlib import Path

import pytest

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.core.files import PARTIAL_PREFIX, remove_partial_files, write_text
from viewsmith.execution.checkpoints import remove_abandoned_checkpoints
from viewsmith.orchestration.overwriting import validate_sources_are_not_outputs

RESULTS_DIRECTORY = Path("results/x")
OUTPUTS = [
    RESULTS_DIRECTORY / name for name in ("config.yaml", "data/a.h5", "tables/splits.csv", "figures/a.png")
]


@pytest.fixture
def validate_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in [
        *OUTPUTS,
        *(RESULTS_DIRECTORY / name for name in ("checkpoints/a.h5", "data/b.h5", "photos/a.png")),
    ]:
        write_text("content", path)
    Path("link.h5").symlink_to(RESULTS_DIRECTORY / "data/a.h5")
    Path("linked").symlink_to(RESULTS_DIRECTORY)

    def validate_source(config_file="viewsmith.yaml", **dataset):
        config = Config(datasets=[{"name": "a", "path": "photos"} | dataset])
        validate_sources_are_not_outputs(config, [Path(config_file)], RESULTS_DIRECTORY, OUTPUTS)

    return validate_source


@pytest.mark.parametrize(
    "source",
    [
        {"path": "results/x/data/a.h5"},
        {"path": "link.h5"},
        {"path": "linked/tables/../data/a.h5"},
        {"path": "results/x/figures"},
        {"path": "linked/checkpoints/a.h5"},
        {"labels": "results/x/tables/splits.csv"},
        {"config_file": "results/x/config.yaml"},
    ],
)
def test_a_source_among_the_outputs_is_rejected(validate_source, source):
    for unrelated_path in ("results/x/data/b.h5", "results/x/photos", "."):
        validate_source(path=unrelated_path)
    with pytest.raises(UserError, match=r"is among the outputs in results/x.*Copy it"):
        validate_source(**source)


def test_cleaning_up_deletes_only_viewsmith_s_own_files(tmp_path):
    user_paths = {tmp_path / "photos/.20240105.notes", tmp_path / "checkpoints/my.race.h5"}
    generated_paths = {
        tmp_path / f"data/{PARTIAL_PREFIX}0123abcd.a.h5",
        tmp_path / f"checkpoints/{'a' * 32}-5.race.h5",
    }
    for path in user_paths | generated_paths:
        write_text("", path)
    remove_partial_files(tmp_path)
    remove_abandoned_checkpoints(tmp_path)
    assert set(tmp_path.glob("*/*")) == user_paths
