"""The estimated cost of one job, before any timing on this machine."""

from functools import cache
from typing import NamedTuple

from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.cells import Cell, DatasetRun
from viewsmith.configuration.config import Config
from viewsmith.core.pretext_tasks import VTSS_WIDTH, PretextTask, get_pretext_task
from viewsmith.core.registry import parse_backbone_name
from viewsmith.training.workload import INFERENCE_WORK, compute_image_work

# The approximate time per pixel, relative to `tiny`.
BACKBONE_COSTS = {"tiny": 1, "arlidge": 2, "resnet18": 5, "thesis": 12, "resnet50": 15, "vtss": 150}
# Below 2, because narrow layers are limited by memory bandwidth.
WIDTH_COST_EXPONENT = 1.7
# A budget in hours counts at most this many workers, since no strategy is sure to keep more busy.
MAX_COUNTED_WORKERS = 4


class TimingKey(NamedTuple):
    """The settings that determine the time per image.

    Attributes:
        cell: The dataset, method and batch size.
        backbone: The backbone's name.
        image_size: The edge length of the images, in pixels.
    """

    cell: Cell
    backbone: str
    image_size: int


class JobEstimate(NamedTuple):
    """The result of a stage's `estimate_cost`: what one job trains, scores and stores.

    Attributes:
        rule: The name of the job's stage.
        name: The value of the job's first wildcard, such as the name of its cell.
        timing_key: The settings at which the job trains.
        parallel_trial_count: The number of trials that can run at the same time.
        trial_count: The number of scored trials.
        pretraining_image_count: The number of images that pretraining sees.
        inference_image_count: The number of images that pass forward only.
        finetuning_image_count: The number of images that fine-tuning sees.
        image_weight: The work per pretraining image, relative to that at `timing_key`.
        backbone_artifact_count: The number of backbones that stay on disk.
        head_artifact_count: The number of heads that stay on disk.
        checkpoint_count: The largest number of paused trainings that are on disk at once.
        budget_seconds: The job's duration if the config sets it, and otherwise None.
        pretext_methods: The methods that determine the job's memory. None stands for the cell's method.
    """

    rule: str
    name: str
    timing_key: TimingKey
    parallel_trial_count: float = 1
    trial_count: float = 0
    pretraining_image_count: float = 0
    inference_image_count: float = 0
    finetuning_image_count: float = 0
    image_weight: float = 1
    backbone_artifact_count: int = 0
    head_artifact_count: int = 0
    checkpoint_count: int = 0
    budget_seconds: float | None = None
    pretext_methods: tuple[str, ...] | None = None

    @property
    def cell(self) -> Cell:
        """The cell of `timing_key`."""
        return self.timing_key.cell


class JobCost(NamedTuple):
    """The cost of a job in units that do not depend on the machine.

    Attributes:
        work: The number of forward and backward passes of one image, as in `training.workload`.
        pixel_count: The number of pixels in one image.
        backbone_cost: The backbone's time per pixel, relative to `tiny`.
    """

    work: float
    pixel_count: int
    backbone_cost: float

    @property
    def unit_cost(self) -> float:
        """The relative time of one unit of `work`."""
        return self.pixel_count * self.backbone_cost


def compute_job_cost(job: JobEstimate, config: Config) -> JobCost:
    """Converts the image counts of a job to its cost.

    Args:
        job: The job's estimate.
        config: The config that the job belongs to.

    Returns:
        The cost. A custom backbone counts as `resnet18`.
    """
    cell, backbone, image_size = job.timing_key
    full_image_size = config.get_dataset(cell.dataset).image_size
    image_work = _compute_default_image_work(cell.method, full_image_size, config.pretrain.swav_views)
    backbone_name, backbone_options = parse_backbone_name(backbone)
    width_factor = (backbone_options.get("width", VTSS_WIDTH) / VTSS_WIDTH) ** WIDTH_COST_EXPONENT
    return JobCost(
        job.pretraining_image_count * job.image_weight * image_work
        + job.inference_image_count * INFERENCE_WORK
        + job.finetuning_image_count,
        image_size**2,
        BACKBONE_COSTS.get(backbone_name, BACKBONE_COSTS["resnet18"]) * width_factor,
    )


@cache  # a dry run asks for every job, and building a policy is slow
def _compute_default_image_work(method: str, image_size: int, swav_views: str) -> float:
    return compute_image_work(build_default_policy(method, image_size, swav_views), get_pretext_task(method))


def get_timing_key(cell: Cell, config: Config, is_reduced: bool) -> TimingKey:
    """Returns the settings at which a cell trains.

    Args:
        cell: The cell.
        config: The config that the cell belongs to.
        is_reduced: Whether `search.reduced` applies.
    """
    image_size, reduced = config.get_dataset(cell.dataset).image_size, config.search.reduced
    if not is_reduced:
        return TimingKey(cell, config.backbone, image_size)
    return TimingKey(
        cell, reduced.backbone or config.backbone, min(image_size, reduced.image_size or image_size)
    )


def estimate_supervised_job(
    rule: str,
    config: Config,
    run: DatasetRun,
    *,
    backbone: str,
    batch_size: int,
    trial_count: int,
    image_count: float,
    work: float,
) -> JobEstimate:
    """Expresses a job's work in images of rotation prediction, which can be timed like any other method.

    Args:
        rule: The name of the job's stage.
        config: The config that the job belongs to.
        run: The job's dataset and seed.
        backbone: The name of the backbone that the job trains.
        batch_size: The batch size at which to time the backbone.
        trial_count: The number of trials.
        image_count: The number of images that all trainings see.
        work: The job's total work, in the units of `training.workload`.

    Returns:
        The estimate, in which all trials can run at the same time.
    """
    cell = Cell(run.dataset, "rotation", max(2, batch_size))
    rotation_area = PretextTask(crop="full").select_transformations(cell.method).total_area
    return JobEstimate(
        rule,
        run.name,
        TimingKey(cell, backbone, config.get_dataset(run.dataset).image_size),
        parallel_trial_count=trial_count,
        trial_count=trial_count,
        pretraining_image_count=image_count,
        image_weight=work / max(1, image_count) / rotation_area,
    )
