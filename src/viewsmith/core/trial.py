"""A `Trial` holds everything that determines the result of a training, and an `Outcome` is that result.

The field names and values are hashed into keys and stored in journals, so they must not be renamed.
"""

import math
import pkgutil
from typing import Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.frozen_model import FrozenModel
from viewsmith.core.metric import get_metric
from viewsmith.core.policy import PolicySpec
from viewsmith.core.pretext_tasks import PretextTask
from viewsmith.core.registry import EVALUATORS
from viewsmith.core.trial_keys import compute_key

# Increment this whenever a code change gives the same trial another outcome. It invalidates all journals.
TRAINING_VERSION = 4

FINETUNING_BATCH_SIZE = 32

Head = Literal["thesis", "linear", "dropout", "block", "frozen_block"]
Status = Literal["ok", "collapsed", "diverged"]
# Pairs of an epoch and the mean loss since the previous pair.
LossCurve = list[tuple[float, float]]


class Compute(FrozenModel):
    """The hardware settings that affect a trial's arithmetic.

    Attributes:
        device: The type of the training device.
        precision: The data type of forward passes. Losses are always float32.
        threads: The number of CPU threads per trial.
    """

    device: Literal["cpu", "cuda"]
    precision: Literal["float32", "bfloat16"]
    threads: int


class Subset(FrozenModel):
    """A sample of the labeled training images. With one seed, a smaller subset lies within a larger one.

    With both fields None, it is the whole training split, including unlabeled images.

    Attributes:
        classes: The indices of the classes to include. None includes all classes.
        per_class: The maximum number of images per class. None sets no limit.
    """

    classes: tuple[int, ...] | None = None
    per_class: int | None = None


class Pretraining(FrozenModel):
    """The self-supervised training of a backbone.

    Attributes:
        method: A key of `registry.METHODS`.
        policy: The augmentation policy, including its views and normalization.
        batch_size: The number of images per step.
        steps: The length of the learning rate schedule.
        optimizer: AdamW with cosine decay, the thesis's optimizer for the method, or SGD with step decay.
        learning_rate: The peak learning rate. None uses the method's own.
        rate_factor: The factor by which `stepped` multiplies the learning rate at each milestone.
        task: The transformations to predict. None unless the method is transformation prediction.
        subset: The training images to use.
        stop: The step after which the network is scored. None completes the schedule.
    """

    method: str
    policy: PolicySpec
    batch_size: int
    steps: int
    optimizer: Literal["adamw", "thesis", "stepped"]
    learning_rate: float | None = None
    rate_factor: float = 1
    task: PretextTask | None = None
    subset: Subset = Subset()
    stop: int | None = None


class Supervision(FrozenModel):
    """The supervised training of a classifier on a backbone.

    Attributes:
        head: The layers before the output layer. On the whole backbone, `thesis` has two hidden layers,
            `linear` has none, and `dropout` has only dropout. `block` and `frozen_block` put a new block on
            the first two blocks of the `vtss` backbone, which `frozen_block` does not train.
        batch_size: The number of images per step.
        steps: The number of optimizer steps.
        optimizer: As in `Pretraining`, where `thesis` is Adam with weight decay. `adam` has no weight decay.
        learning_rate: The peak learning rate.
        rate_factor: The factor by which `stepped` multiplies the learning rate at each milestone.
        padding: The padding of a random crop, in 32nds of the image size. 0 disables the crop and the flip.
        margin: The border that is cut from every input, in 32nds of the image size.
        subset: The training images to use.
    """

    head: Head
    batch_size: int
    steps: int
    optimizer: Literal["adamw", "thesis", "stepped", "adam"]
    learning_rate: float
    rate_factor: float = 1
    padding: int = 0
    margin: int = 0
    subset: Subset = Subset()


class Scoring(FrozenModel):
    """How a pretrained backbone is evaluated. An evaluator with further settings defines a subclass.

    Attributes:
        evaluator: A key of `registry.EVALUATORS`. A subclass overrides the default with its evaluator's name.
        metric: A key of `registry.METRICS`.
        split: The held-out split to score.
        finetune_epochs: The length of the thesis's fine-tuning. 0 scores the frozen backbone.
        keep_hits: Whether the outcome stores the score of every image.
        balanced: Whether all classes have equal weight, in the classifier and in its score.
    """

    evaluator: str = "metric"
    metric: str
    split: str
    finetune_epochs: int = 0
    keep_hits: bool = False
    balanced: bool = False

    @property
    def scored_splits(self) -> list[str]:
        """The splits whose images are scored, in the order of their scores."""
        return ["train", self.split] if get_metric(self.metric).scores_train_split else [self.split]

    @property
    def train_subset(self) -> Subset:
        """The training images that a classifier or probe is fitted to."""
        return Subset()

    @property
    def finetuning_scoring(self) -> Self:
        """This scoring without the settings that apply after fine-tuning. It identifies the classifier."""
        return self

    def resolve_supervision(self, image_count: int) -> Supervision | None:
        """Returns how the classifier is trained, or None if the frozen backbone is scored.

        Args:
            image_count: The number of labeled training images.
        """
        if not self.finetune_epochs:
            return None
        return Supervision(
            head="thesis",
            batch_size=FINETUNING_BATCH_SIZE,
            steps=math.ceil(self.finetune_epochs * image_count / FINETUNING_BATCH_SIZE),
            optimizer="thesis",
            learning_rate=1e-3,
            padding=4,
        )


class Trial(FrozenModel):
    """One training and its evaluation. `Trial.model_validate` parses the `trial` of any journal line.

    Attributes:
        data: A fingerprint of the training split and the scored split, and of no other split.
        backbone: The network to train.
        seed: The seed from which all random draws are derived.
        pretraining: The self-supervised training. None evaluates the initial weights.
        scoring: The evaluation, as an instance of its evaluator's `scoring_class`.
        compute: The hardware settings.
        version: The TRAINING_VERSION of the code that runs the trial.
        keep: The weights to save as an artifact, if any. This changes no outcome, so the key omits it.
    """

    data: str
    backbone: BackboneSpec
    seed: int
    pretraining: Pretraining | None
    scoring: SerializeAsAny[Scoring]
    compute: Compute
    version: int
    keep: Literal["backbone", "classifier"] | None = Field(default=None, exclude=True)

    @model_serializer(mode="wrap")
    def _flatten_backbone(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return serialize(self) | self.backbone.model_dump(mode="json", by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _nest_backbone(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("backbone"), str):
            return fields | {"backbone": BackboneSpec.model_validate(fields)}
        return fields

    @field_validator("scoring", mode="before")
    @classmethod
    def _parse_scoring(cls, scoring: Any) -> Any:
        if not isinstance(scoring, dict):
            return scoring
        # A stored scoring may lack `evaluator`. It then belongs to the first one that has all fields in use.
        used_fields = {name for name, value in scoring.items() if value}
        for name, import_path in EVALUATORS.items():
            if scoring.get("evaluator", name) == name:
                scoring_class = pkgutil.resolve_name(import_path).scoring_class
                if used_fields <= scoring_class.model_fields.keys():
                    return scoring_class.model_validate(scoring)
        raise ValueError(f"no entry of registry.EVALUATORS accepts the scoring {scoring}")

    @property
    def pretrained_step_count(self) -> int:
        """The number of pretraining steps before the network is scored."""
        return (self.pretraining.stop or self.pretraining.steps) if self.pretraining else 0

    @property
    def pretrained_image_count(self) -> int:
        """The number of images that those steps process."""
        return self.pretrained_step_count * self.pretraining.batch_size if self.pretraining else 0

    @property
    def key(self) -> str:
        """The hash that identifies the trial in the journal."""
        return compute_key(self.model_dump(mode="json"))

    @property
    def pretraining_key(self) -> str:
        """The hash that identifies the pretrained backbone, which trials with any scoring share."""
        return compute_key(self.model_dump(mode="json", exclude={"scoring"}))

    @property
    def finetuning_key(self) -> str:
        """The hash that identifies the fine-tuned classifier."""
        return self.model_copy(update={"scoring": self.scoring.finetuning_scoring}).key

    def stop_at_fraction(self, schedule_fraction: float) -> Self:
        """Returns the same training, scored after a part of its pretraining schedule.

        Args:
            schedule_fraction: The fraction of the schedule to complete. 1 gives the full training.
        """
        if not self.pretraining:
            return self
        step = math.ceil(schedule_fraction * self.pretraining.steps)
        stop = step if step < self.pretraining.steps else None
        return self.model_copy(update={"pretraining": self.pretraining.model_copy(update={"stop": stop})})


class Outcome(FrozenModel):
    """The result of a trial. An evaluator with further results defines a subclass.

    Attributes:
        accuracy: The metric's value in percent. A diverged network gets the score of a constant prediction.
        smoothed: A less noisy version of `accuracy`. None for a diverged network.
        status: Whether the training succeeded, collapsed to constant features, or became non-finite.
        images_seen: The number of images that pretraining processed.
        seconds: The duration of the pretraining and the evaluation.
        pretrain_losses: The loss curve of the pretraining.
        finetune_losses: The loss curve of the classifier's training.
        hits: Under `keep_hits`, a bit per scored image that is 1 for a correct prediction (`numpy.packbits`).
        credits: Under `keep_hits`, a float32 per scored image. It replaces `hits` for non-boolean scores.
    """

    accuracy: float
    smoothed: float | None = None
    status: Status
    images_seen: int
    seconds: float
    pretrain_losses: LossCurve = Field(default_factory=list)
    finetune_losses: LossCurve = Field(default_factory=list)
    hits: bytes = b""
    credits: bytes = b""
