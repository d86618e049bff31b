"""Decides which outputs are current, from the results directory, the config and the source data alone."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from viewsmith.configuration.config import Config
from viewsmith.core.registry import compute_code_fingerprint
from viewsmith.data.sources import SourceInfo
from viewsmith.orchestration.digests import (
    DIGEST_DIRECTORY,
    StudyDigest,
    compute_checksum,
    compute_digest,
    list_recorded_outputs,
    read_record,
)

SOURCE_FILE_PATTERNS = ("*.py", "*.html", "*.jinja")
# The outputs of releases that wrote no records.
UNRECORDED_OUTPUT_PATTERNS = (
    "backbones/*.pt",
    "figures/*.pdf",
    "figures/*.png",
    "hits/*.h5",
    "landscapes/*.h5",
    "latex/*.tex",
    "parts/*/**/*.*",
    "parts/examples.h5",
    "policies/*-bs*.json",
    "reduced/*.h5",
    "tables/*.csv",
)


class JobSpec(NamedTuple):
    """A job as its rule declares it."""

    inputs: list[Path]
    outputs: list[Path]
    definition: object
    """What else decides the outputs: the rule's name, its script and its params."""


def compute_study_digest(config: Config, sources: SourceInfo) -> StudyDigest:
    """Hashes everything that a verdict depends on.

    Args:
        config: The config, adapted to the labels of `sources`.
        sources: The result of `inspect_sources`.
    """
    package_directory = Path(__file__).parents[1]
    source_files = sorted(
        path for pattern in SOURCE_FILE_PATTERNS for path in package_directory.rglob(pattern)
    )
    return StudyDigest(
        config=compute_digest(config.model_dump(mode="json", exclude={"cluster"})),
        data=compute_digest(sources.fingerprints),
        backbone_code=compute_digest(
            [
                compute_code_fingerprint(name)
                for name in (config.backbone, config.dump_search_settings()["backbone"])
            ]
        ),
        package_code=compute_digest([compute_checksum(path) for path in source_files]),
    )


class JobGraph:
    """All jobs of a study, whatever the targets of this run are."""

    def __init__(
        self, results_directory: Path, targets: Iterable[Path], find_job: Callable[[Path], JobSpec | None]
    ) -> None:
        """Builds the graph backward from the targets.

        Args:
            results_directory: The study's results directory.
            targets: The final outputs of a complete run.
            find_job: Returns the job that writes a file, or None if no rule does.
        """
        self._results_directory, self._find_job = results_directory, find_job
        self.jobs: list[JobSpec] = []
        """All jobs, each after the jobs that write its inputs."""
        # For every output, the digest of the job that writes it.
        self._digests: dict[Path, str] = {}
        for target in targets:
            self._add_producer(target)

    @property
    def outputs(self) -> Collection[Path]:
        """The outputs of all jobs."""
        return self._digests.keys()

    def get_digest(self, output: Path) -> str:
        """Returns the digest of the job that writes a file.

        Args:
            output: The file. If the study does not need it, the digest is empty.
        """
        return self._digests.get(output, "")

    def find_stale_outputs(self) -> set[Path]:
        """Finds the existing outputs that are damaged, or were made from other settings or inputs."""
        get_record = cache(lambda path: read_record(self._results_directory, path))
        stale_paths = set()
        for job in self.jobs:
            # Recorded checksums are used, so that a deleted or damaged input does not outdate the job.
            input_digest = compute_digest(
                [
                    record.checksum
                    if path in self._digests and (record := get_record(path))
                    else compute_checksum(path)
                    for path in job.inputs
                ]
            )
            for path in filter(Path.exists, job.outputs):
                record, expected = (
                    get_record(path),
                    (self._digests[path], input_digest, compute_checksum(path)),
                )
                if not record or (record.job, record.inputs, record.checksum) != expected:
                    stale_paths.add(path)
        return stale_paths

    def find_orphaned_outputs(self) -> set[Path]:
        """Finds the outputs of cells and stages that the config no longer has."""
        directory = self._results_directory
        paths = list_recorded_outputs(directory)
        if (directory / "journal").exists() and not (directory / DIGEST_DIRECTORY).exists():
            paths = [path for pattern in UNRECORDED_OUTPUT_PATTERNS for path in directory.glob(pattern)]
        # A prepared file may be the source of another data set.
        return {
            path
            for path in paths
            if path not in self._digests and path.parent != directory / "data" and path.is_file()
        }

    def _add_producer(self, path: Path) -> str | None:
        """Returns the producer's digest, or the checksum of a file that has none."""
        if path not in self._digests:
            if not (job := self._find_job(path)):
                return compute_checksum(path)
            input_digests = [self._add_producer(input_path) for input_path in job.inputs]
            file_names = [file.name for file in (*job.inputs, *job.outputs)]
            digest = compute_digest([job.definition, file_names, input_digests])
            self.jobs.append(job)
            self._digests |= dict.fromkeys(job.outputs, digest)
        return self._digests[path]
