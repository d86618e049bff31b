"""The images and the hardware that the sections of `python -m benchmarks` use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewsmith.configuration.config import TrialSettings
from viewsmith.data.images import ImageSet, Split, resize_all_to_square
from viewsmith.data.prepared import PreparedData, write_prepared_data
from viewsmith.execution.devices import choose_compute


@dataclass(frozen=True)
class BenchmarkContext:
    """The argument of every section's function. A section yields lines of Markdown.

    Attributes:
        source_path: The prepared 32 px images from which all benchmark datasets are derived.
        scratch_directory: A directory that is deleted after the last section.
        device: `cpu` or `cuda`.
        core_count: The number of CPU cores to use.
    """

    source_path: Path
    scratch_directory: Path
    device: str
    core_count: int

    @property
    def workload_factor(self) -> int:
        """The multiplier of the timed work, which keeps timings long enough on CPUs with bfloat16."""
        return 3 if choose_compute(TrialSettings(device="cpu")).precision == "bfloat16" else 1

    def sample_images(self, image_count: int) -> Split:
        """Returns RGB images in a fixed random order.

        Args:
            image_count: The number of images. They repeat if the source has fewer.
        """
        train = PreparedData(self.source_path).read_split("train")
        rgb_split = Split(np.broadcast_to(train.images, (*train.images.shape[:3], 3)), train.labels)
        return rgb_split.select_rows(np.resize(np.random.default_rng(0).permutation(len(train)), image_count))

    def prepare_dataset(
        self,
        train_count: int,
        held_out_count: int,
        image_size: int = 32,
        study_name: str = "shared",
        original_size: int = 0,
    ) -> Path:
        """Writes a prepared dataset unless it exists, and returns its path.

        Args:
            train_count: The number of training images.
            held_out_count: The number of images that form both the validation and the test split.
            image_size: The edge length of the prepared images in pixels.
            study_name: The results directory, and so the journal, that the dataset belongs to.
            original_size: The edge length of the source images in pixels, or 0 for `image_size`.
        """
        file_name = f"{train_count}-{held_out_count}-{image_size}-{original_size}.h5"
        path = self.scratch_directory / "results" / study_name / "data" / file_name
        if not path.exists():
            sample = self.sample_images(train_count + held_out_count)
            sample = Split(resize_all_to_square(sample.images, original_size or image_size), sample.labels)
            held_out = sample.select_rows(np.arange(held_out_count))
            train = sample.select_rows(np.arange(held_out_count, len(sample)))
            splits = {"train": train, "validation": held_out, "test": held_out}
            write_prepared_data(ImageSet(PreparedData(self.source_path).classes, splits), path, image_size)
        return path
