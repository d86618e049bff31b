"""Lists the arms of the transformation-prediction study from its settings, without reading any data."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, Self

from viewsmith.configuration.config import Config
from viewsmith.core.pretext_tasks import TRANSFORMATIONS, PretextTask
from viewsmith.core.trial import Head
from viewsmith.experiments.vtss.settings import VtssConfig

BASELINE_HEADS: dict[str, Head] = {
    "no_pretext": "frozen_block",
    "supervised_3": "block",
    "supervised_4": "linear",
}
# The task that each key of `ablation_a` varies.
ABLATED_TASKS = {
    "angles": "rotation",
    "directions": "translation",
    "shift": "translation",
    "zooms": "scale",
    "zoom_step": "scale",
}


class Arm(NamedTuple):
    """One pretext training and the classifier on top of it, or one baseline.

    Attributes:
        experiment: `tasks`, `conflict`, `ablation_a`, `ablation_b` or `ablation_c`.
        task: The name of the pretext task or of the baseline.
        varied: The name of the parameter that the experiment varies.
        value: That parameter's value in this arm.
        design: The parameters of all transformations. A baseline uses only the crop.
        classes: The number of classes that the pretext sees, or None for all.
        pretext_per_class: The number of images per class for the pretext, or None for all.
        labeled_per_class: The number of images per class for the classifier, or None for all.
    """

    experiment: str
    task: str
    varied: str
    value: str | int
    design: PretextTask
    classes: int | None = None
    pretext_per_class: int | None = None
    labeled_per_class: int | None = None

    def clip_counts(self, class_count: int, max_class_size: int) -> Self:
        """Returns a copy that requests no more classes and images than a dataset has.

        Args:
            class_count: The number of classes in the dataset.
            max_class_size: The number of training images in its largest class.
        """
        limits = {
            "classes": class_count,
            "pretext_per_class": max_class_size,
            "labeled_per_class": max_class_size,
        }
        counts: dict[str, Any] = {
            key: min(count, limit) for key, limit in limits.items() if (count := getattr(self, key))
        }
        return self._replace(
            **counts, value=counts.get("classes") or counts.get("pretext_per_class") or self.value
        )

    @property
    def setting(self) -> str:
        """The text in the column `setting`."""
        suffix = f", labeled={self.labeled_per_class}" if self.labeled_per_class else ""
        return f"{self.varied}={self.value}{suffix}"

    @property
    def pretext(self) -> PretextTask | None:
        """The task that the arm pretrains on, or None for a baseline."""
        return None if self.task in BASELINE_HEADS else self.design.select_transformations(self.task)

    @property
    def head(self) -> Head:
        """The kind of classifier."""
        return BASELINE_HEADS.get(self.task, "frozen_block")

    @property
    def is_augmented(self) -> bool:
        """Whether the images are augmented, which the paper does only in the ablations."""
        return self.experiment.startswith("ablation")


def has_ablations(config: Config, dataset: str) -> bool:
    """Returns whether the ablations run on a dataset, which holds only for the first one.

    Args:
        config: The study's config.
        dataset: The dataset's name.
    """
    return dataset == config.datasets[0].name


def validate_image_sizes(config: Config) -> None:
    """Checks every task against the image size of every dataset.

    Args:
        config: The study's config.

    Raises:
        UserError: If the margins of a task leave no pixels.
    """
    for dataset in config.datasets:
        for arm in list_arms(config.get_section(VtssConfig), has_ablations(config, dataset.name)):
            if arm.pretext:
                arm.pretext.list_transform_params(dataset.image_size)


def list_arms(settings: VtssConfig, with_ablations: bool) -> list[Arm]:
    """Lists the arms of one run, in the order of the table `vtss`.

    Args:
        settings: The config's `vtss` section.
        with_ablations: Whether to include the three ablations.
    """
    base_design = PretextTask(
        shift=settings.shift, zooms=settings.zooms, zoom_step=settings.zoom_step, crop=settings.usual_crop
    )

    def build_design(task: str, **changes: object) -> PretextTask:
        """Gives the classifier the crop of its pretext, which for translation is always the center."""
        return base_design.model_copy(
            update={"crop": base_design.select_transformations(task).crop} | changes
        )

    def iterate_ablation_arms() -> Iterator[Arm]:
        for key, task in ABLATED_TASKS.items():
            for value in getattr(settings.ablation_a, key):
                table_value = "+".join(map(str, value)) if key == "angles" else value
                yield Arm("ablation_a", task, key, table_value, build_design(task, **{key: value}))
        for count, labeled_count in product(settings.ablation_b.pretext, settings.ablation_b.labeled):
            arm = Arm("ablation_b", "rotation", "pretext", count, base_design, pretext_per_class=count)
            yield arm._replace(labeled_per_class=labeled_count)
        for count, labeled_count in product(settings.ablation_c.classes, settings.ablation_c.labeled):
            arm = Arm("ablation_c", "rotation", "classes", count, base_design, classes=count)
            yield arm._replace(labeled_per_class=labeled_count)

    arms = [
        Arm("tasks", task, "crop", crop, build_design(task, crop=crop))
        for crop, task in product(settings.crops, (*settings.tasks, *settings.baselines))
    ]
    for task in TRANSFORMATIONS:
        if added_counts := sorted(getattr(settings.conflict, task)):
            arms += [
                Arm("conflict", task, "added", count, build_design(task, added=count))
                for count in (0, *added_counts)
            ]
    return [*arms, *iterate_ablation_arms()] if with_ablations else arms
