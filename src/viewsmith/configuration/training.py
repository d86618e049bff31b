"""The `pretrain` and `finetune` sections."""

from typing import Literal

from pydantic import Field

from viewsmith.core.validation import Count, StrictModel, TrainingLength


class PretrainConfig(TrainingLength):
    """The length and the optimizer of self-supervised pretraining."""

    optimizer: Literal["adamw", "thesis"] = "adamw"
    """`adamw` is AdamW with warm-up and cosine decay. `thesis` is constant-rate SGD, or Adam for SwAV."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The peak learning rate. By default, each method uses its own."""
    swav_views: Literal["lightly", "thesis"] = "lightly"
    """SwAV's crops. `lightly` has two, plus six small ones above 64 px. `thesis` has 2 × 24 and 4 × 8 px."""


class FinetuneConfig(StrictModel):
    """The length of supervised fine-tuning."""

    epochs: Count = 10
    """The number of supervised epochs, for the `finetune` metric and for the model of the loss landscape."""
