"""An entry of the `datasets` list."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from viewsmith.configuration.field_types import ImageSize, Name, Seed
from viewsmith.core.errors import format_suggestion
from viewsmith.core.registry import DATASETS
from viewsmith.core.validation import MAX_DATASET_IMAGE_COUNT, StrictModel

SplitFraction = Annotated[float, Field(gt=0, le=0.5)]


class ColumnsConfig(StrictModel):
    """The column headings of a label table, for columns that are not recognized automatically."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: str | None = None
    """The heading of the label table's column of file names, if it is not recognized automatically."""
    label: str | None = None
    """The heading of the column of labels, if it is not recognized automatically."""
    split: str | None = None
    """The heading of the column of splits, if it is not recognized automatically."""
    group: str | None = None
    """The heading of the column of groups, such as patients. The images of a group stay in one split."""


class DatasetConfig(StrictModel):
    """Where a data set is, and how it is read and split."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    """The name in outputs. Without a `path`, it selects `cifar10`, `svhn`, `fashion_mnist` or `sample`."""
    path: str | None = Field(default=None, min_length=1)
    """A directory of images, or an `.npz` or HDF5 file."""
    labels: str | None = Field(default=None, min_length=1)
    """A CSV table of files and labels, if it is not the directory's only one. `none` ignores all labels."""
    columns: ColumnsConfig = ColumnsConfig()
    unreadable: Literal["stop", "skip"] = "stop"
    """Whether a file that cannot be read stops the run (`stop`) or is left out (`skip`)."""
    image_size: ImageSize = 32
    """The edge length of the square views in pixels. They are cropped from the whole original image."""
    near_duplicates: Literal["group", "ignore"] = "group"
    """`group` keeps near-duplicate images in one split. `ignore` does so only for identical images."""
    subdirectories: Literal["auto", "ignore"] = "auto"
    """`auto` treats the subdirectories of a class, such as patients, as groups if there are enough."""
    validation_share: SplitFraction = 0.1
    """The fraction of the training images that becomes the validation split, if the source has none."""
    test_share: SplitFraction = 0.2
    """The fraction of the images that becomes the test split, if the source has no held-out images."""
    split_seed: Seed = 0
    """The seed of the splits that viewsmith creates."""
    max_train_images: int | None = Field(default=None, ge=2, le=MAX_DATASET_IMAGE_COUNT)
    """The size of a stratified subset of the training images to use instead of all of them."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.source is None and self.name not in DATASETS:
            raise ValueError(
                f'"{self.name}" is not a built-in data set {format_suggestion(self.name, DATASETS)}. '
                "For your own images, add `path`."
            )
        if self.labels and (self.source is None or (not self.ignores_labels and self.source.is_file())):
            raise ValueError("`labels` needs a `path` to a directory of images")
        return self

    @property
    def source(self) -> Path | None:
        """The `path` with `~` expanded, or None for a built-in data set."""
        return Path(self.path).expanduser() if self.path else None

    @property
    def ignores_labels(self) -> bool:
        """Whether the study treats all images as unlabeled."""
        return self.labels == "none"
