"""Records the inputs and settings of each output in `digests/<path of the output>.json`."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from viewsmith.core.files import StrPath, read_file_ends, write_text

DIGEST_DIRECTORY = "digests"
# A checksum covers the size and this many bytes at each end, so that a dry run reads no whole data set.
CHECKSUM_BYTES = 2**18


class StudyDigest(NamedTuple):
    """Digests of everything that a verdict depends on.

    Attributes:
        config: The digest of the config, without its `cluster` section.
        data: The digest of the datasets' source files.
        backbone_code: The digest of the modules that define custom backbones.
        package_code: The digest of viewsmith's source files and templates.
    """

    config: str
    data: str
    backbone_code: str
    package_code: str


class OutputRecord(BaseModel):
    """What an output was built from. Without a `checksum`, its job has started and not finished."""

    job: str = ""
    """The digest of the job's rule, script and params, and those of all jobs before it."""
    study: StudyDigest | None = None
    inputs: str = ""
    """The digest of the input files' checksums."""
    checksum: str | None = None


class JobStamp(NamedTuple):
    """The Snakemake param from which a job writes the records of its outputs.

    Attributes:
        results_directory: The study's results directory.
        job: The job's digest, as in `OutputRecord`.
        study: The digests of the whole study.
    """

    results_directory: Path
    job: str
    study: StudyDigest


def compute_digest(value: object) -> str:
    """Hashes a value by its JSON form.

    Args:
        value: Nested lists and dicts. Other objects, such as paths, count by their `str`.
    """
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def compute_checksum(path: StrPath) -> str | None:
    """Hashes a file's size and both of its ends.

    Args:
        path: Path of the file.

    Returns:
        The checksum, or None if no such file exists.
    """
    path = Path(path)
    if not path.is_file():
        return None
    return f"{path.stat().st_size}-{hashlib.sha256(read_file_ends(path, CHECKSUM_BYTES)).hexdigest()[:32]}"


def get_record_path(results_directory: Path, output: StrPath) -> Path:
    """Returns the path of an output's record.

    Args:
        results_directory: The study's results directory.
        output: A path within `results_directory`, including that prefix.
    """
    return results_directory / DIGEST_DIRECTORY / f"{Path(output).relative_to(results_directory)}.json"


def read_record(results_directory: Path, output: StrPath) -> OutputRecord | None:
    """Reads an output's record.

    Args:
        results_directory: The study's results directory.
        output: A path within `results_directory`, including that prefix.

    Returns:
        The record, or None if it is missing or damaged.
    """
    try:
        return OutputRecord.model_validate_json(get_record_path(results_directory, output).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def list_recorded_outputs(results_directory: Path) -> list[Path]:
    """Lists every output that has a record, whether or not it still exists.

    Args:
        results_directory: The study's results directory.
    """
    directory = results_directory / DIGEST_DIRECTORY
    return [
        results_directory / path.relative_to(directory).with_suffix("") for path in directory.rglob("*.json")
    ]


def record_job_start(results_directory: Path, outputs: Iterable[StrPath]) -> None:
    """Marks outputs as unfinished.

    Args:
        results_directory: The study's results directory.
        outputs: The job's output files.
    """
    for output in outputs:
        write_text(OutputRecord().model_dump_json(), get_record_path(results_directory, output))


def record_job_end(stamp: JobStamp, inputs: Iterable[StrPath], outputs: Iterable[StrPath]) -> None:
    """Records the outputs of a job that has succeeded.

    Args:
        stamp: The job's digests.
        inputs: Its input files, in the rule's order.
        outputs: Its output files.
    """
    input_digest = compute_digest([compute_checksum(path) for path in inputs])
    for output in outputs:
        record = OutputRecord(
            job=stamp.job, study=stamp.study, inputs=input_digest, checksum=compute_checksum(output)
        )
        write_text(record.model_dump_json(), get_record_path(stamp.results_directory, output))
