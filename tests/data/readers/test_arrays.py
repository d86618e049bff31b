"""Datasets in .npz and HDF5 files."""

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.support.datasets import generate_noise_image, get_class_sizes, prepare_source
from viewsmith.core.errors import UserError

pytestmark = pytest.mark.usefixtures("skip_conflict_check")

IMAGES, LABELS = generate_noise_image(30, 20, 24, 3), np.arange(30) % 2


def write_array_file(tmp_path, arrays, suffix="npz"):
    path = tmp_path / f"arrays.{suffix}"
    if suffix == "npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.fixture(scope="module")
def directory_data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arrays") / "photos"
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (directory / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / f"{label}/{index:02}.png")
    return prepare_source(directory)


@pytest.mark.parametrize("suffix", ["npz", "h5"])
@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES, "labels": LABELS},
        {"images": IMAGES.astype(np.float32), "labels": LABELS, "classes": 2},
        {"X": IMAGES.transpose(0, 3, 1, 2), "y": np.eye(2)[LABELS]},
        {"x_train": np.asfortranarray(IMAGES / 255), "y_train": LABELS.astype("S1")},
    ],
)
def test_array_file_and_directory_give_equal_fingerprints(directory_data, tmp_path, arrays, suffix):
    data = prepare_source(write_array_file(tmp_path, arrays, suffix))
    assert (data.classes, data.fingerprints) == (directory_data.classes, directory_data.fingerprints)


def test_medmnist_keys_and_prepared_files_are_valid_sources(tmp_path):
    arrays = {"unlabeled_images": generate_noise_image(3, 20, 24, seed=1), "classes": ["no", "yes"]}
    for split, rows in {"train": slice(20), "val": slice(20, 24), "test": slice(24, 30)}.items():
        arrays |= {f"{split}_images": IMAGES[rows, ..., 0], f"{split}_labels": LABELS[rows, None]}
    data = prepare_source(write_array_file(tmp_path, arrays))
    assert get_class_sizes(data) == {"train": [10, 10], "validation": [2, 2], "test": [3, 3]}
    assert (data.classes, data.channels, data.sizes["train"]) == (["no", "yes"], 1, 23)
    reprepared = prepare_source(tmp_path / "results/out.h5", "reprepared.h5")
    assert reprepared.classes == data.classes
    for split in data.sizes:
        assert np.array_equal(reprepared.read_split(split).images, data.read_split(split).images)


def test_prepared_file_as_a_source_keeps_its_splits_and_groups(tmp_path):
    data = prepare_source(
        write_array_file(tmp_path, {"images": IMAGES, "labels": LABELS, "groups": np.arange(30) // 2})
    )
    reprepared = prepare_source(tmp_path / "results/out.h5", "reprepared.h5")
    for split in data.sizes:
        assert np.array_equal(reprepared.read_split(split).images, data.read_split(split).images)
        assert np.array_equal(reprepared.read_groups(split), data.read_groups(split))
        assert np.array_equal(reprepared.read_labels(split), data.read_labels(split))


def test_group_and_split_arrays_are_read_and_unused_arrays_reported(tmp_path):
    splits = np.where(np.arange(30) < 22, "train", "test")
    arrays = {
        "images": IMAGES,
        "labels": LABELS,
        "patient_id": np.arange(30) // 2,
        "split": splits,
        "age": LABELS,
    }
    data = prepare_source(write_array_file(tmp_path, arrays))
    assert data.read_groups("test").tolist() == [0, 1, 2, 3] * 2
    assert data.notes[0].endswith("are not used: age.")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"photos": IMAGES}, "contains photos. Expected `images`"),
        ({"images": IMAGES, "dx": LABELS}, 'Rename "dx"'),
        ({"images": IMAGES.reshape(30, -1), "labels": LABELS}, "must be N×H×W"),
        ({"images": IMAGES, "labels": LABELS[1:]}, "one entry for each of 30"),
        ({"images": IMAGES, "labels": np.ones((30, 14))}, "several labels for each image"),
        ({"images": IMAGES, "labels": LABELS / 3}, "fractions"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "pickled objects"),
    ],
)
def test_invalid_arrays_are_rejected_with_their_cause(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        prepare_source(write_array_file(tmp_path, arrays))


def test_truncated_file_is_rejected(tmp_path):
    path = write_array_file(tmp_path, {"images": IMAGES})
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match="nor a complete"):
        prepare_source(path)
