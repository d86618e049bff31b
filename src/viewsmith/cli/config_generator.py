"""Inspects a user's images, and writes a config that suits them and this machine."""

import json
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Any

from viewsmith.cli.environment import detect_machine_resources
from viewsmith.cli.estimate import format_estimate
from viewsmith.cli.study_sizing import StudySize, choose_study_size
from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.loading import parse_yaml
from viewsmith.core.errors import UserError, join_truncated
from viewsmith.core.files import write_text
from viewsmith.core.progress import format_duration
from viewsmith.core.templating import create_template_environment
from viewsmith.data.discovery.listing import normalize_unicode
from viewsmith.data.prepare import prepare_dataset
from viewsmith.data.summary import DatasetSummary, summarize_dataset
from viewsmith.experiments.cost.estimator import Estimate, Estimator
from viewsmith.experiments.policy_search.analysis.power import MIN_STEP_COUNT
from viewsmith.experiments.trial_factory import MAX_BALANCED_CLASS_RATIO

# A larger training set is subsampled for the search.
MAX_SEARCH_IMAGE_COUNT = 15_000
# If decoding every image would take longer than this, the check is left to the run.
MAX_CHECK_SECONDS = 60


@dataclass(frozen=True)
class InitOptions:
    """The options of `viewsmith init`, as `initialize_study` documents them."""

    minutes: float
    method: str
    backbone: str | None
    image_size: int | None
    labels: str | None
    skip_unreadable: bool


def generate_config(source_path: Path, config_path: Path, options: InitOptions) -> Iterator[str]:
    """Checks a data set, and writes the config of the largest study that fits the time limit.

    Args:
        source_path: The data set's directory or array file.
        config_path: The file to write.
        options: The user's choices.

    Yields:
        Messages for the user, each as soon as it is known.

    Raises:
        UserError: If `config_path` exists, or the data set or an option is invalid.
    """
    if config_path.exists():
        raise UserError(f"{config_path} exists already. Remove it, or name another file with -o.")
    machine, entry = detect_machine_resources(), _build_dataset_entry(source_path, config_path, options)
    summary = summarize_dataset(DatasetConfig.parse(entry, "The data set"))
    max_image_size = 96 if machine.gpus else 32
    entry["image_size"] = options.image_size or max(
        16, min(max_image_size, median_low(summary.short_edge_lengths))
    )
    yield from _describe_dataset(summary, source_path)
    if summary.preparation_seconds / machine.cores < MAX_CHECK_SECONDS:
        with tempfile.TemporaryDirectory() as directory:
            dataset = DatasetConfig.parse(entry, "The data set")
            prepare_dataset(dataset, "", Path(directory, "checked.h5"), machine.cores)
    else:
        yield "Only a few images were opened. The run reads all of them before it trains."

    template = create_template_environment().get_template("config.yaml.jinja")

    def render_config(size: StudySize, header_comment: str = "") -> str:
        return template.render(
            size._asdict(),
            header_comment=header_comment,
            entry={key: json.dumps(value, ensure_ascii=False) for key, value in entry.items()},
            method=options.method,
            backbone=options.backbone or ("resnet18" if machine.gpus else "tiny"),
            search_image_count=MAX_SEARCH_IMAGE_COUNT
            if summary.sizes.train > MAX_SEARCH_IMAGE_COUNT
            else None,
            has_labels=bool(summary.sizes.labeled),
        )

    estimators: dict[int, Estimator] = {}

    def estimate_study(size: StudySize) -> Estimate:
        config = Config.parse(parse_yaml(render_config(size), "the config"), "The config")
        if size.batch_size not in estimators:
            estimators[size.batch_size] = Estimator.from_timings(config, {entry["name"]: summary}, machine)
        return estimators[size.batch_size](config)

    max_seconds = 60 * options.minutes
    study_size = choose_study_size(
        max_seconds, summary.sizes.train, lambda size: estimate_study(size).seconds
    )
    estimate = estimate_study(study_size)
    write_text(render_config(study_size, format_estimate(estimate, machine)), config_path)
    if estimate.seconds > max_seconds:
        yield (
            f"Even the smallest study takes longer than {format_duration(max_seconds)}, "
            f"since trainings of under {MIN_STEP_COUNT} steps could not give a verdict."
        )
    yield f"Wrote {config_path}. {format_estimate(estimate, machine)}"
    yield f"Next: viewsmith run {shlex.quote(str(config_path))}"


def _build_dataset_entry(source_path: Path, config_path: Path, options: InitOptions) -> dict[str, Any]:
    def format_path(path: Path) -> str:
        """Makes a path absolute if the config is in another directory, since it will be run from there."""
        return str(path if config_path.absolute().parent == Path.cwd() else path.absolute())

    stem = source_path.stem if source_path.is_file() else source_path.resolve().name
    entry = {
        "name": re.sub(r"[^\w.-]+", "_", normalize_unicode(stem)).strip("._-")[:40] or "images",
        "path": format_path(source_path),
    }
    if options.labels:
        entry["labels"] = "none" if options.labels == "none" else format_path(Path(options.labels))
    if options.skip_unreadable:
        entry["unreadable"] = "skip"
    return entry


def _describe_dataset(summary: DatasetSummary, source_path: Path) -> Iterator[str]:
    assert summary.listing
    entries, min_size, max_size = (
        summary.listing.entries,
        summary.short_edge_lengths[0],
        summary.short_edge_lengths[-1],
    )
    color_mode = {1: "gray", 3: "in color"}.get(summary.channels, f"with {summary.channels} bands")
    size_range = f"{min_size:,} to {max_size:,}" if min_size < max_size else f"{min_size:,}"
    bit_depth = " and more than 8 bits" if summary.is_high_bit_depth else ""
    yield (
        f"{source_path}: {len(entries):,} images. "
        f"A sample is {color_mode}, with a short side of {size_range} px{bit_depth}."
    )
    if class_sizes := Counter(entry.label for entry in entries if entry.label):
        classes = (f"{name} ({class_sizes[name]:,})" for name in summary.listing.classes)
        yield f"{len(class_sizes)} classes: {join_truncated(classes, ', ', 12)}."
        if max(class_sizes.values()) > MAX_BALANCED_CLASS_RATIO * min(class_sizes.values()):
            yield "The classes differ in size, so accuracy will be balanced."
    else:
        yield "No labels, so a label-free score will rank the policies, and no gain can be confirmed."
    if groups := {entry.group for entry in entries} - {""}:
        yield f"{len(groups):,} groups, each of which stays in one split."
    if summary.channels != 3:
        yield "Color, Hue and Grayscale are left out of the search."
