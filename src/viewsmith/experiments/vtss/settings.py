"""The config's `vtss` section. Its defaults are the scale of the paper."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from viewsmith.core.pretext_tasks import TASK_NAMES, VTSS_WIDTH, Angle, Crop, PretextTask
from viewsmith.core.validation import (
    MAX_COUNT,
    Count,
    Positive,
    TrainingLength,
    UniqueListsModel,
    build_choice_validator,
    validate_unique,
)

Directions = Annotated[int, Field(ge=1, le=8)]
Shift = Annotated[int, Field(ge=1, le=10)]
Zooms = Annotated[int, Field(ge=1, le=5)]


class FullTrainingLength(TrainingLength):
    """The length of a pretext or classifier training, with the paper's default."""

    epochs: Count | None = 200
    """The number of passes over the images of this training."""


class ConflictSteps(UniqueListsModel):
    """The experiment in which the pretext's images already vary by the transformation that it predicts."""

    rotation: tuple[Annotated[int, Field(ge=1, le=3)], ...] = (1, 2, 3)
    """The numbers of rotations to mix into the images of rotation prediction, each compared with none. `[]`
    skips this task.
    """
    translation: tuple[Directions, ...] = (2, 4, 8)
    """The numbers of shifts to mix into the images of translation prediction, each compared with none. `[]`
    skips this task.
    """
    scale: tuple[Zooms, ...] = (1, 2)
    """The numbers of zooms to mix into the images of scale prediction, each compared with none. `[]` skips
    this task.
    """


class AblationA(UniqueListsModel):
    """The ablation of the number and the range of a task's transformations."""

    angles: tuple[Annotated[tuple[Angle, ...], Field(min_length=1)], ...] = (
        (90,),
        (180,),
        (90, 180),
        (90, 180, 270),
    )
    """The sets of angles to compare, which rotation prediction distinguishes from 0°."""
    directions: tuple[Directions, ...] = (1, 2, 4, 8)
    """The numbers of directions to compare in translation prediction."""
    shift: tuple[Shift, ...] = (1, 3, 5, 8)
    """The shift lengths to compare in translation prediction, in 32nds of the image size."""
    zooms: tuple[Zooms, ...] = (1, 2, 4)
    """The numbers of zooms to compare in scale prediction."""
    zoom_step: tuple[Zooms, ...] = (1, 2, 4)
    """The zoom steps to compare in scale prediction, in 32nds of the image size."""

    @model_validator(mode="after")
    def _validate_unique_angles(self) -> Self:
        for angles in self.angles:
            validate_unique(angles)
        return self


class AblationB(UniqueListsModel):
    """The ablation of the number of images for the pretext and for the classifier."""

    pretext: tuple[Count, ...] = (20, 100, 400, 1000, 5000)
    """The numbers of images per class on which the pretext trains."""
    labeled: tuple[Count, ...] = (20, 100, 400, 1000, 5000)
    """The numbers of labeled images per class on which the classifier trains."""


class AblationC(UniqueListsModel):
    """The ablation of the number of classes that the pretext sees."""

    classes: tuple[Count, ...] = (1, 2, 3, 5, 8, 10)
    """The numbers of classes whose images the pretext sees. Each seed draws its own classes."""
    labeled: tuple[Count, ...] = (100, 1000, 5000)
    """The numbers of labeled images per class for the classifier, which sees all classes."""


class VtssConfig(UniqueListsModel):
    """The settings of the transformation-prediction study."""

    width: int = Field(default=VTSS_WIDTH, ge=4, le=999)
    """The number of channels in every layer of the network."""
    batch_size: int = Field(default=128, ge=2, le=MAX_COUNT)
    """The number of images per step. The pretext sees each image under all of its transformations."""
    optimizer: Literal["stepped", "adamw"] = "stepped"
    """`stepped` is SGD with a learning rate that drops after 30, 60 and 90% of the steps. `adamw` is AdamW
    with warm-up and cosine decay.
    """
    learning_rate: Positive | None = None
    """The peak learning rate. If it is left out, it is 0.1 for `stepped` and 0.003 for `adamw`."""
    rate_factor: float = Field(default=0.2, gt=0, le=1)
    """The factor by which `stepped` multiplies the learning rate at each drop. The paper prints 0.02, which
    is probably RotNet's 0.2.
    """
    tasks: tuple[Annotated[str, build_choice_validator(TASK_NAMES)], ...] = TASK_NAMES
    """The pretext tasks to compare."""
    baselines: tuple[Literal["no_pretext", "supervised_3", "supervised_4"], ...] = (
        "no_pretext",
        "supervised_3",
        "supervised_4",
    )
    """The baselines to compare. `no_pretext` freezes two random blocks, and `supervised_3` and `supervised_4`
    train 3 and 4 blocks on the labels.
    """
    crops: tuple[Crop, ...] = ("full", "center")
    """The crops on which the tasks are compared. `full` is the whole image, and `center` removes a margin of
    `shift`. The pretext of translation always sees the center.
    """
    usual_crop: Crop = "full"
    """The crop of the conflict experiment and the ablations, in which translation always uses the center."""
    shift: Shift = PretextTask().shift
    """The shift of translation prediction in each of 8 directions, in 32nds of the image size."""
    zooms: Zooms = PretextTask().zooms
    """The number of smaller crops that scale prediction distinguishes from the first crop."""
    zoom_step: Zooms = PretextTask().zoom_step
    """The margin that each zoom of scale prediction removes from every edge, in 32nds of the image size."""
    pretext: FullTrainingLength = FullTrainingLength()
    classifier: FullTrainingLength = FullTrainingLength()
    conflict: ConflictSteps = ConflictSteps()
    ablation_a: AblationA = AblationA()
    ablation_b: AblationB = AblationB()
    ablation_c: AblationC = AblationC()

    @property
    def backbone(self) -> str:
        """The name of the backbone with `width` channels."""
        return f"vtss-{self.width}"

    @property
    def peak_learning_rate(self) -> float:
        """`learning_rate`, or the optimizer's default."""
        return self.learning_rate or {"stepped": 0.1, "adamw": 3e-3}[self.optimizer]

    @model_validator(mode="after")
    def _validate_conflict_zooms(self) -> Self:
        if (added_count := max(self.conflict.scale, default=0)) > self.zooms:
            raise ValueError(f"conflict.scale adds {added_count} zooms, but `zooms` is {self.zooms}")
        return self

    @model_validator(mode="after")
    def _validate_has_arms(self) -> Self:
        if not (self.crops and (self.tasks or self.baselines)) and not any(dict(self.conflict).values()):
            raise ValueError("needs a crop with a task or a baseline, or a conflict")
        return self


SETTINGS = VtssConfig
