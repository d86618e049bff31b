"""Stale, orphaned and archived outputs, on a chain of three jobs without Snakemake."""

import shutil
from unittest.mock import Mock

import pytest

from viewsmith.core.errors import UserError
from viewsmith.core.files import write_text
from viewsmith.orchestration.archive import archive_and_delete_outputs
from viewsmith.orchestration.digests import (
    CHECKSUM_BYTES,
    JobStamp,
    StudyDigest,
    get_record_path,
    record_job_end,
    record_job_start,
)
from viewsmith.orchestration.staleness import JobGraph, JobSpec

CHAIN = ["data/a.h5", "tables/a.csv", "verdict.txt"]
STUDY = StudyDigest("", "", "", "")


def build_graph(results_directory, params=(0, 0, 0), chain=CHAIN):
    paths = [results_directory / name for name in chain]
    specs = {path: JobSpec(paths[:index][-1:], [path], params[index]) for index, path in enumerate(paths)}
    return JobGraph(results_directory, paths[-1:], specs.get)


def run_job(results_directory, index, text):
    inputs, output = (
        [results_directory / name for name in CHAIN[:index][-1:]],
        results_directory / CHAIN[index],
    )
    write_text(text, output)
    record_job_end(
        JobStamp(results_directory, build_graph(results_directory).get_digest(output), STUDY),
        inputs,
        [output],
    )


def list_names(paths, directory):
    return sorted(path.relative_to(directory).as_posix() for path in paths if path.is_file())


def find_stale_names(results_directory, params=(0, 0, 0)):
    return list_names(build_graph(results_directory, params).find_stale_outputs(), results_directory)


def retire_verdict(results_directory):
    return archive_and_delete_outputs(
        results_directory, build_graph(results_directory).outputs, {results_directory / "verdict.txt"}
    )


@pytest.fixture
def results_directory(tmp_path):
    for index, text in enumerate(["x" * 3 * CHECKSUM_BYTES, "table", "verdict"]):
        run_job(tmp_path / "study", index, text)
    return tmp_path / "study"


def test_a_copy_under_another_name_is_current(results_directory, tmp_path):
    assert (
        find_stale_names(shutil.copytree(results_directory, tmp_path / "copy", copy_function=shutil.copy))
        == []
    )


def test_changed_params_outdate_their_job_and_all_later_ones(results_directory):
    assert find_stale_names(results_directory, (0, 1, 0)) == CHAIN[1:]


@pytest.mark.parametrize("size", [0, 100, 2 * CHECKSUM_BYTES])
def test_a_truncated_output_is_stale(results_directory, size):
    (results_directory / CHAIN[0]).write_text("x" * size)
    assert find_stale_names(results_directory) == CHAIN[:1]


@pytest.mark.parametrize("content", ["", "[]", '{"job": '])
def test_an_output_with_a_damaged_record_is_stale(results_directory, content):
    get_record_path(results_directory, results_directory / CHAIN[1]).write_text(content)
    assert find_stale_names(results_directory) == CHAIN[1:2]


def test_an_input_that_was_rebuilt_with_other_content_outdates_its_consumer(results_directory):
    run_job(results_directory, 1, "another table")
    assert find_stale_names(results_directory) == CHAIN[2:]


def test_a_deleted_input_outdates_nothing(results_directory):
    (results_directory / CHAIN[0]).unlink()
    assert find_stale_names(results_directory) == []


@pytest.mark.parametrize("has_records", [True, False])
def test_only_former_outputs_are_orphans(results_directory, has_records):
    for name in ("journal/a.jsonl", "history/a.json", "data/a.splits.csv", "policies/mine.json", "notes.txt"):
        write_text("keep", results_directory / name)
    if not has_records:
        shutil.rmtree(results_directory / "digests")
    graph = build_graph(results_directory, chain=["data/b.h5", "tables/b.csv", "verdict.txt"])
    assert list_names(graph.find_orphaned_outputs(), results_directory) == ["tables/a.csv"]


def test_replacing_one_result_archives_the_whole_set(results_directory):
    archive = retire_verdict(results_directory)
    assert list_names(archive.rglob("*"), archive) == CHAIN[1:]
    assert (archive / "verdict.txt").read_text() == "verdict"
    assert [(results_directory / name).exists() for name in CHAIN] == [True, True, False]


@pytest.mark.parametrize("supports_links", [True, False])
def test_a_prepared_file_without_a_record_is_archived(results_directory, monkeypatch, supports_links):
    if not supports_links:
        monkeypatch.setattr("os.link", Mock(side_effect=PermissionError))
    get_record_path(results_directory, results_directory / CHAIN[0]).unlink()
    archive = archive_and_delete_outputs(
        results_directory, build_graph(results_directory).outputs, {results_directory / CHAIN[0]}
    )
    write_text("rebuilt", results_directory / CHAIN[0])
    (results_directory / "verdict.txt").write_text("edited")
    assert (archive / CHAIN[0]).stat().st_size == 3 * CHECKSUM_BYTES
    assert (archive / "verdict.txt").read_text() == "verdict"


def test_an_archive_is_written_only_if_a_result_would_be_lost(results_directory):
    first = retire_verdict(results_directory)
    assert retire_verdict(results_directory) is None
    run_job(results_directory, 2, "verdict")
    assert retire_verdict(results_directory) is None
    record_job_start(results_directory, [results_directory / "verdict.txt"])
    write_text("from a killed job", results_directory / "verdict.txt")
    assert retire_verdict(results_directory) is None
    run_job(results_directory, 2, "another verdict")
    second = retire_verdict(results_directory)
    assert [(directory / "verdict.txt").read_text() for directory in (first, second)] == [
        "verdict",
        "another verdict",
    ]


def test_nothing_is_deleted_if_the_archive_cannot_be_written(results_directory):
    (results_directory / "previous_runs").touch()
    with pytest.raises(UserError, match="Cannot keep the earlier results"):
        retire_verdict(results_directory)
    assert (results_directory / "verdict.txt").exists()
