"""Shows a study's verdict, or the reason why it is outdated."""

from contextlib import chdir
from pathlib import Path

from viewsmith.configuration.config import Config
from viewsmith.configuration.loading import load_config
from viewsmith.core.errors import UserError
from viewsmith.data.sources import inspect_sources
from viewsmith.orchestration.digests import compute_checksum, read_record
from viewsmith.orchestration.staleness import compute_study_digest

# Why a verdict is outdated, by the field of StudyDigest that differs.
STALENESS_REASONS = {
    "config": "the config has changed",
    "data": "the data have changed",
    "backbone_code": "the backbone's module has changed",
    "package_code": "another version of viewsmith made it",
}


def describe_verdict(results_directory: Path, config: Config, working_directory: Path) -> str:
    """Describes a study's verdict.txt, after checking that it is current.

    Args:
        results_directory: The study's directory, which must contain verdict.txt.
        config: The current config, against which the verdict is checked.
        working_directory: The directory that the config's relative paths start from.
    """
    report_path = results_directory / "report.html"
    verdict = (results_directory / "verdict.txt").read_text("utf-8", "replace").strip()
    absolute_directory = results_directory.absolute()
    try:
        with chdir(working_directory):
            reason = _find_staleness_reason(absolute_directory, config)
    except UserError as error:
        return f"The verdict in {report_path} may be outdated, and cannot be checked. {error}"
    if not reason:
        has_policies = (results_directory / "policies").exists()
        policy_line = f"Policies: {results_directory}/policies/\n" if has_policies else ""
        return f"Report: {report_path}\n{policy_line}{verdict}"
    message = (
        f"The verdict in {report_path} is outdated: {reason}. `viewsmith run` brings it up to date, and "
        f"keeps the earlier results in {results_directory}/previous_runs/."
    )
    if reason == STALENESS_REASONS["package_code"]:
        message += f"\nThe outdated verdict: {verdict}"
    return message


def _find_staleness_reason(results_directory: Path, config: Config) -> str | None:
    sources = inspect_sources(config)
    config = config.adapt_to_labels(sources.has_labels)
    verdict_path = results_directory / "verdict.txt"
    record = read_record(results_directory, verdict_path)
    if not record:
        stored_config = load_config([results_directory / "config.yaml"])
        is_same_config = stored_config.model_copy(update={"cluster": config.cluster}) == config
        return STALENESS_REASONS["package_code" if is_same_config else "config"]
    if not record.study or record.checksum != compute_checksum(verdict_path):
        return "verdict.txt is damaged or was edited"
    study_digest = compute_study_digest(config, sources)
    for field, reason in STALENESS_REASONS.items():
        if getattr(study_digest, field) != getattr(record.study, field):
            return reason
    return None
