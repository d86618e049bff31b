"""The current code reads the stored study in tests/fixtures/format_1/, which an earlier version wrote."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch

from tests.support.workflows import REPOSITORY_ROOT
from viewsmith.augment.policy import Policy, load_policy
from viewsmith.configuration.loading import load_config
from viewsmith.core.storage import read_arrays, read_table
from viewsmith.core.trial import Trial
from viewsmith.data.images import SPLITS
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.checkpoints import CheckpointStore
from viewsmith.execution.journal import Journal
from viewsmith.experiments.context import open_stage_context
from viewsmith.models.backbones import build_backbone
from viewsmith.training.artifacts import extract_weights

STUDY_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/format_1"


@pytest.fixture(scope="module")
def stored_outcomes():
    """Each journal line's outcome as plain JSON, by trial. The trials keep their stored `version`."""
    lines = [line for path in STUDY_DIRECTORY.glob("journal/*") for line in path.read_text().splitlines()]
    entries = map(json.loads, lines)
    outcomes = {Trial.model_validate(entry["trial"]): entry["outcome"] for entry in entries}
    assert len(outcomes) == len(lines) == 101
    return outcomes


def test_config_loads():
    config = load_config([STUDY_DIRECTORY / "config.yaml"])
    assert (config.name, config.methods) == ("format_1", ("nnclr", "rotation"))
    assert config.studies == ("search", "vtss", "optimizers")


def test_policies_load_without_changes_and_produce_views():
    paths = list(STUDY_DIRECTORY.glob("policies/*"))
    assert len(paths) == 4
    for path in paths:
        policy = load_policy(path)
        assert json.loads(policy.to_json()) == json.loads(path.read_text())
        views = policy.batched(16)(torch.zeros(2, 3, 16, 16, dtype=torch.uint8))
        assert {view.shape for view in views} == {(2, 3, 16, 16)}


def test_prepared_data_contains_every_image_with_its_label():
    data = PreparedData(STUDY_DIRECTORY / "data/noise.h5")
    splits = [data.read_split(name) for name in SPLITS]
    images = np.concatenate([split.images for split in splits])
    labels = np.concatenate([split.labels for split in splits])
    assert data.classes == ["0", "1", "2"]
    assert images.shape == (120, 16, 16, 3)
    assert images.mean(axis=(1, 2, 3)) == pytest.approx(64 + 40 * labels, abs=6)


def test_every_journaled_trial_resolves_to_its_outcome(stored_outcomes):
    journal = Journal(STUDY_DIRECTORY / "journal")
    journal.update_index()
    for trial, expected in stored_outcomes.items():
        actual = journal.get_outcome(trial).model_dump(mode="json")
        # Stored lines also have the fields of other evaluators, which are empty.
        assert actual == {name: value for name, value in expected.items() if value or name in actual}


def test_kept_backbones_are_found_by_their_trials_and_load(stored_outcomes):
    store = CheckpointStore(STUDY_DIRECTORY)
    trials_by_path = {store.get_backbone_artifact_path(trial): trial for trial in stored_outcomes}
    paths = list(STUDY_DIRECTORY.glob("kept/backbone-*"))
    assert len(paths) == 2
    for path in paths:
        weights = extract_weights(read_arrays(path))
        backbone = build_backbone(trials_by_path[path].backbone)
        backbone.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def test_training_resumes_from_the_checkpoint(stored_outcomes, tmp_path):
    for name in ("data", "checkpoints"):
        shutil.copytree(STUDY_DIRECTORY / name, tmp_path / name)
    store = CheckpointStore(tmp_path)
    trial = next(trial for trial in stored_outcomes if store.get_resume_step(trial) == 2)
    settings = {"backbone": "vtss-4", "device": "cpu", "precision": "float32"}
    with open_stage_context(settings, tmp_path / "data/noise.h5") as context:
        (outcome,) = context.run_trials([trial])
    expected = stored_outcomes[trial]
    assert (outcome.status, outcome.images_seen) == ("ok", expected["images_seen"])
    # The losses after step 2 depend on the restored weights and optimizer state.
    np.testing.assert_allclose(outcome.pretrain_losses, expected["pretrain_losses"], atol=1e-3)


def test_tables_load_with_all_rows_and_columns():
    paths = list(STUDY_DIRECTORY.glob("tables/*"))
    assert len(paths) == 30
    for path in paths:
        header, *rows = csv.reader(path.read_text().splitlines())
        table = read_table(path)
        assert (list(table), len(table)) == (header, len(rows))


def test_policies_in_the_evaluations_table_load():
    for policy_json in read_table(STUDY_DIRECTORY / "tables/evaluations.csv")["policy"]:
        assert Policy.model_validate_json(policy_json).to_json() == policy_json


def test_hits_match_the_confirmation_table():
    confirmation = read_table(STUDY_DIRECTORY / "tables/confirmation.csv")
    for (method, arm), rows in confirmation.groupby(["method", "arm"]):
        hits = read_arrays(STUDY_DIRECTORY / f"hits/noise-{method}-bs16.h5")[arm]
        assert rows["accuracy"].tolist() == pytest.approx(100 * hits.mean(axis=1))
