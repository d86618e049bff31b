"""Datasets in directories: layouts, ignored files and fingerprints."""

import os
import shutil
import unicodedata

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from tests.support.datasets import compute_source_fingerprint, get_class_sizes, prepare_source
from viewsmith.core.errors import UserError
from viewsmith.data.discovery import listing
from viewsmith.data.images import SPLITS

pytestmark = pytest.mark.usefixtures("skip_conflict_check")


def read_distinct_images(data, split):
    return {image.tobytes() for image in data.read_split(split).images}


def test_splits_are_stratified_seeded_and_disjoint(make_image_directory):
    directory = make_image_directory({"cat": 50, "dog": 100})
    data = prepare_source(directory)
    assert get_class_sizes(data) == {"train": [36, 72], "validation": [4, 8], "test": [10, 20]}
    assert len(set().union(*(read_distinct_images(data, split) for split in SPLITS))) == 150
    assert prepare_source(directory, "repeated.h5").fingerprints == data.fingerprints
    reseeded = prepare_source(directory, "reseeded.h5", split_seed=1)
    assert read_distinct_images(reseeded, "test") != read_distinct_images(data, "test")


@pytest.mark.parametrize("held_out_name", ["val", "Valid", "TEST"])
def test_single_held_out_split_becomes_the_test_split(make_image_directory, held_out_name):
    data = prepare_source(
        make_image_directory({"train/a": 20, "train/b": 20, f"{held_out_name}/a": 7, f"{held_out_name}/b": 3})
    )
    assert get_class_sizes(data) == {"train": [18, 18], "validation": [2, 2], "test": [7, 3]}


def test_source_splits_are_sorted_by_class_and_file_name(make_image_directory):
    directory = make_image_directory(
        {f"{split}/{name}": 3 for split in ("train", "val", "test") for name in "ba"}
    )
    prepare_source(directory)
    with h5py.File(directory.parent / "results/out.h5") as file:
        assert list(file["classes"].asstr()) == ["a", "b"]
        expected = [np.asarray(Image.open(path)) for path in sorted(directory.glob("val/*/*"))]
        assert file["validation/images"].dtype == np.uint8
        assert np.array_equal(file["validation/images"], expected)
        assert file["validation/labels"][:].tolist() == [0, 0, 0, 1, 1, 1]


def test_subset_keeps_the_class_proportions_and_the_held_out_splits(make_image_directory):
    directory = make_image_directory({"cat": 50, "dog": 100})
    subset = prepare_source(directory, max_train_images=30)
    assert get_class_sizes(subset)["train"] == [10, 20]
    assert subset.fingerprints["test"] == prepare_source(directory, "all.h5").fingerprints["test"]


def test_duplicates_stay_in_one_split(make_image_directory):
    directory = make_image_directory({"a": 20, "b": 20})
    for path in list(directory.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    data = prepare_source(directory)
    assert sum(len(read_distinct_images(data, name)) for name in SPLITS) == 40
    assert sum(data.sizes.values()) == 80
    assert np.bincount(data.read_groups("test")).tolist() == [2] * 8  # Each pair counts once.


def test_split_directories_are_distinguished_from_class_directories(make_image_directory):
    directory = make_image_directory(
        {"training_set/a": 9, "training_set/b": 9, "test_set/a": 2, "test_set/b": 3}
    )
    assert get_class_sizes(prepare_source(directory))["test"] == [2, 3]
    shutil.rmtree(directory)
    classes = ["bus", "train", "train station"]
    assert prepare_source(make_image_directory(dict.fromkeys(classes, 5))).classes == classes


def test_hidden_and_non_image_files_are_ignored(make_image_directory):
    directory = make_image_directory({"a": 10, "b": 10})
    expected, original_fingerprint = prepare_source(directory), compute_source_fingerprint(directory)
    for name in ("__MACOSX/a/._0.png", ".ipynb_checkpoints/0.png", "a/._1.png", "a/Thumbs.db", "notes.csv"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("no image")
    assert prepare_source(directory, "actual.h5").fingerprints == expected.fingerprints
    assert compute_source_fingerprint(directory) == original_fingerprint
    (directory / "a/000.png").unlink()
    assert compute_source_fingerprint(directory) != original_fingerprint


@pytest.mark.parametrize("layout", [{"a": 9, "b": 9}, {"train/a": 9, "train/b": 9, "val/a": 2, "val/b": 2}])
def test_own_outputs_are_not_inputs(make_image_directory, layout):
    directory = make_image_directory(layout)
    expected = compute_source_fingerprint(directory)
    (directory / "results").mkdir()
    assert compute_source_fingerprint(directory) == expected
    (directory / "results/notes.txt").touch()
    for name in ("logs", "figures"):
        (directory / "results/photos" / name).mkdir(parents=True)
    Figure((1, 1)).savefig(directory / "results/photos/figures/gains.png")
    # Previews of earlier releases have no title.
    for metadata in ({}, {"Title": "viewsmith preview"}):
        Figure((1, 1)).savefig(directory / "preview.png", metadata=metadata)
        assert compute_source_fingerprint(directory) == expected
    assert prepare_source(directory).classes == ["a", "b"]


def test_photo_named_preview_is_an_input(make_image_directory):
    directory = make_image_directory({"a": 5, "b": 5})
    (directory / "a/000.png").rename(directory / "a/preview.png")
    assert sum(prepare_source(directory).sizes.values()) == 10


def test_class_may_be_named_results(make_image_directory):
    directory = make_image_directory(
        {"methods": 9, "results": 9, "results/photos/logs": 0, "results/photos/figures": 3}
    )
    assert sum(prepare_source(directory).sizes.values()) == 18


def test_rewritten_file_changes_the_fingerprint_despite_equal_size_and_mtime(make_image_directory):
    directory = make_image_directory({"a": 5, "b": 5})
    original_fingerprint, path = compute_source_fingerprint(directory), directory / "a/000.png"
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compute_source_fingerprint(directory) != original_fingerprint


def test_decomposed_unicode_names_equal_composed_ones(make_image_directory):
    directory = make_image_directory({"train/été 1": 5, "train/f": 5, "test/été 1": 2, "test/f": 2})
    expected = prepare_source(directory)
    (directory / "train/été 1").rename(directory / unicodedata.normalize("NFD", "train/été 1"))
    actual = prepare_source(directory, "actual.h5")
    assert (actual.classes, actual.fingerprints) == (["f", "été 1"], expected.fingerprints)


def test_unlabeled_images_are_only_in_the_training_split(make_image_directory):
    directory = make_image_directory({"a": 20, "b": 20, "Unlabeled": 7})
    data = prepare_source(directory)
    assert (data.classes, data.read_labels("train")[:8].tolist()) == (["a", "b"], [-1] * 7 + [0])
    assert get_class_sizes(data) == {"train": [14, 14], "validation": [2, 2], "test": [4, 4]}
    subset = prepare_source(directory, "subset.h5", max_train_images=10)
    assert subset.read_labels("train").tolist().count(-1) <= 5


def test_unlabeled_duplicates_of_held_out_images_are_excluded(make_image_directory):
    for layout in ({"a": 20, "b": 20}, {"train/a": 9, "train/b": 9, "test/a": 2, "test/b": 2}):
        directory = make_image_directory(layout)
        shutil.copytree(directory, directory.parent / "copies")
        (directory.parent / "copies").rename(directory / "unlabeled")
        data = prepare_source(directory)
        held_out_images = read_distinct_images(data, "test") | read_distinct_images(data, "validation")
        assert not read_distinct_images(data, "train") & held_out_images
        assert -1 in data.read_labels("train")
        shutil.rmtree(directory)


@pytest.mark.parametrize(
    ("layout", "options"), [({".": 20}, {}), ({"2023": 19, "2024": 1}, {"labels": "none"})]
)
def test_unlabeled_dataset_is_split_and_has_no_classes(make_image_directory, layout, options):
    data = prepare_source(make_image_directory(layout), **options)
    assert (data.classes, data.sizes) == ([], {"train": 14, "validation": 2, "test": 4})
    assert set(data.read_labels("test")) == {-1}


def test_too_many_files_and_symlink_cycles_are_rejected(make_image_directory, monkeypatch):
    directory = make_image_directory({"a": 5, "b": 5})
    with monkeypatch.context() as patch, pytest.raises(UserError, match="more than 9 images"):
        patch.setattr(listing, "MAX_IMAGE_COUNT", 9)
        prepare_source(directory)
    (directory / "a/loop").symlink_to(directory)
    with pytest.raises(UserError, match="loop is a symbolic link to one of its parent"):
        prepare_source(directory)


def test_gray_dataset_is_stored_with_one_channel(make_image_directory):
    directory = make_image_directory({"a": 5, "b": 5})
    for path in directory.glob("*/*"):
        Image.open(path).convert("L").save(path)
    assert prepare_source(directory).read_split("train").images.shape[1:] == (16, 16, 1)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (
            {"train/tulips": 5, "train/rose": 5, "test/tulip": 1, "test/rose": 1},
            'class "tulip", which .* lacks .did you mean "tulips"',
        ),
        ({"train/a": 5, "train/b": 5, "test/a": 1}, 'train has the class "b", which .*test lacks'),
        ({"a": 5, "b": 2, "c": 1}, 'too few distinct images .*: "b", "c"'),
        ({"a": 5, "b": 0}, "b contains no images"),
        ({"a": 5}, "has one class"),
        ({".": 0}, "contains no images"),
        ({"val/a": 5, "test/a": 5}, 'no "train" directory'),
        ({"train/a": 5, "train/b": 5, "extra/a": 5}, '"extra"'),
        ({}, "does not exist"),
    ],
)
def test_invalid_layout_is_rejected_and_leaves_no_file(make_image_directory, layout, message):
    directory = make_image_directory(layout)
    with pytest.raises(UserError, match=message):
        prepare_source(directory)
    assert not list(directory.parent.glob("results/*"))


def test_all_unreadable_images_are_reported_together(make_image_directory):
    directory = make_image_directory({"a": 5, "b": 5})
    (directory / "a/001.png").write_bytes((directory / "a/001.png").read_bytes()[:100])
    (directory / "b/002.png").write_text("<html>")
    (directory / "b/003.png").write_bytes(b"")
    message = r"(?s)a/001.png.*b/002.png: the file is not an image.*b/003.png: the file is empty"
    with pytest.raises(UserError, match=message):
        prepare_source(directory)
    data = prepare_source(directory, unreadable="skip")
    assert sum(data.sizes.values()) == 7
    assert "b/002.png" in data.notes[0]
