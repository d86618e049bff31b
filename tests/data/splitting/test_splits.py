"""Duplicates and groups never span splits, and an image keeps its split when the dataset is edited."""

import shutil

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image, ImageOps

from tests.support.datasets import generate_noise_image, generate_scene, get_class_sizes, prepare_source
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError
from viewsmith.data.images import SPLITS, ImageSet, Split
from viewsmith.data.manifest import build_manifest
from viewsmith.data.splitting.assignments import SplitAssignments
from viewsmith.data.splitting.splits import complete_splits

pytestmark = pytest.mark.usefixtures("skip_conflict_check")

SOURCE_SPLIT_LAYOUT = {
    f"{split}/{label}": count for split, count in zip(SPLITS, (20, 4, 4), strict=True) for label in "ab"
}


def read_manifest(directory, **options):
    return build_manifest("photos", prepare_source(directory, **options)).set_index("file")


def write_table(directory, rows, header="file,label,group"):
    (directory / "labels.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def test_manifest_lists_every_stored_image(make_image_directory):
    directory = make_image_directory({"a": 10, "=b": 10, "unlabeled": 1})
    shutil.copy(directory / "a/003.png", directory / "a/copy.png")
    data = prepare_source(directory)
    manifest = build_manifest("photos", data)
    assert manifest.columns.tolist() == ["dataset", "file", "split", "label", "group"]
    assert manifest["label"].value_counts().to_dict() == {"a": 11, "'=b": 10, "": 1}
    assert manifest.query("group != ''")["group"].tolist() == ["a/003.png"] * 2
    assert not manifest["file"].str.startswith("=").any()
    for split, rows in manifest.groupby("split"):
        expected = [Image.open(directory / name) for name in rows["file"]]
        assert np.array_equal(data.read_split(split).images, expected)


def test_edited_copies_of_a_scene_stay_in_one_split(tmp_path):
    for scene in range(30):
        (directory := tmp_path / f"photos/{scene % 2}").mkdir(parents=True, exist_ok=True)
        image = generate_scene(scene)
        copies = image, ImageOps.mirror(image), image.resize((48, 36)), image.crop((4, 2, 94, 70))
        for index, copy in enumerate(copies):
            copy.save(directory / f"{scene}-{index}.jpg")
    manifest = read_manifest(tmp_path / "photos")
    by_scene = manifest.groupby(manifest.index.str.split("-").str[0])
    assert (by_scene[["split", "group"]].nunique() == 1).all(axis=None)
    assert manifest["group"].nunique() == 30
    assert not read_manifest(tmp_path / "photos", near_duplicates="ignore")["group"].any()


@pytest.mark.parametrize(
    "pattern", ["{label}/p{patient}", "{label}/scans/p{patient}", "{label}/p{patient}/day1"]
)
def test_subdirectories_of_a_class_are_groups(make_image_directory, pattern):
    # Patients 8 and 9 have images of both classes.
    members = [("a", patient) for patient in range(10)] + [("b", patient) for patient in range(8, 18)]
    directory = make_image_directory(
        {pattern.format(label=label, patient=patient): 3 for label, patient in members}
    )
    manifest = read_manifest(directory)
    assert manifest["group"].tolist() == manifest.index.str.extract(r"(p\d+)")[0].tolist()
    assert manifest.groupby("group")["split"].nunique().max() == 1
    assert not read_manifest(directory, subdirectories="ignore")["group"].any()


@pytest.mark.parametrize(
    ("pattern", "is_grouped"), [("p{index}", True), ("p{index}/{label}", True), ("images_{index:03}", False)]
)
def test_with_a_table_directories_are_groups_unless_they_are_shards(
    make_image_directory, pattern, is_grouped
):
    layout = {pattern.format(index=index, label=label): 4 for index in range(12) for label in "ab"}
    directory = make_image_directory(layout)
    files = [path.relative_to(directory) for path in sorted(directory.rglob("*.png"))]
    labels = (file.parent.name if "label" in pattern else "ab"[int(file.stem) % 2] for file in files)
    write_table(directory, zip(files, labels, strict=True), "file,label")
    manifest = read_manifest(directory, labels=str(directory / "labels.csv"))
    split_counts = manifest.groupby(manifest.index.str.split("/").str[0])["split"].nunique()
    assert (split_counts.max() == 1) == is_grouped


@pytest.mark.parametrize(("patient_count", "image_count"), [(40, 4), (40, 10), (10, 2)])
def test_groups_added_later_preserve_the_split_fractions(make_image_directory, patient_count, image_count):
    total_count = patient_count * image_count
    directory = make_image_directory({"images": total_count})
    rows = [(f"{row:03}.png", "ab"[row // image_count % 2], row // image_count) for row in range(total_count)]
    write_table(directory, [row[:2] for row in rows], "file,label")
    prepare_source(directory, near_duplicates="ignore")
    write_table(directory, rows)
    manifest = read_manifest(directory, near_duplicates="ignore")
    assert (manifest["split"] == "test").mean() == pytest.approx(0.2, abs=0.05)
    assert manifest.groupby("group")["split"].nunique().max() == 1


def test_new_image_does_not_inherit_the_split_of_a_reused_file_name():
    assignments, digests = SplitAssignments(), np.arange(4, dtype=np.uint64)
    assignments.record_splits("settings", digests[:2], digests[:2], np.array([2, 1]))
    # Image 0 was renamed, a new image has its name, and image 1 was edited.
    split_ids = assignments.look_up_splits("settings", digests[[0, 2, 3]], digests[[2, 0, 1]])
    assert split_ids.tolist() == [2, -1, 1]


def test_too_few_subdirectories_are_not_groups(make_image_directory):
    directory = make_image_directory({f"{label}/{kind}": 10 for label in "ab" for kind in ("day", "night")})
    assert get_class_sizes(prepare_source(directory))["test"] == [4, 4]


def test_subdirectory_in_two_source_splits_is_excluded_from_training(make_image_directory):
    layout = {f"train/{label}/{label}{patient}": 2 for label in "ab" for patient in range(6)}
    manifest = read_manifest(make_image_directory(layout | {"test/a/a0": 2, "test/b/b9": 2}))
    assert manifest.query("group == 'a0'")["split"].tolist() == ["test"] * 2
    assert len(manifest) == 26


def test_duplicate_of_a_held_out_image_is_excluded_from_training(make_image_directory):
    directory = make_image_directory(SOURCE_SPLIT_LAYOUT)
    assert not prepare_source(directory).notes
    shutil.copy(directory / "train/a/003.png", directory / "test/a/copy.png")
    ImageOps.mirror(Image.open(directory / "train/b/005.png")).save(directory / "validation/b/mirrored.png")
    data = prepare_source(directory)
    assert get_class_sizes(data) == {"train": [19, 19], "validation": [4, 5], "test": [5, 4]}
    assert "train/a/003.png and test/a/copy.png" in data.notes[0]


def test_validation_split_equal_to_the_test_split_is_replaced(make_image_directory):
    directory = make_image_directory(
        {name: count for name, count in SOURCE_SPLIT_LAYOUT.items() if "valid" not in name}
    )
    expected = prepare_source(directory, "expected.h5").fingerprints
    shutil.copytree(directory / "test", directory / "val")
    assert prepare_source(directory).fingerprints == expected


def test_training_split_equal_to_the_test_split_is_rejected(make_image_directory):
    directory = make_image_directory({"train/a": 9, "train/b": 9})
    shutil.copytree(directory / "train", directory / "test")
    with pytest.raises(
        UserError, match=r"duplicate a held-out image.*\(18\): train/a/000.png and test/a/000"
    ):
        prepare_source(directory)


def test_image_keeps_its_split_when_files_are_edited_or_added(make_image_directory):
    directory = make_image_directory({"a": 20, "b": 20})
    original_splits = read_manifest(directory)["split"]
    moved_name, deleted_name, edited_name = original_splits[original_splits == "test"].index[:3]
    (directory / moved_name).rename(directory / "b/relabeled.png")
    (directory / deleted_name).unlink()
    Image.fromarray(generate_noise_image(16, 16, 3, seed=1)).save(directory / edited_name)
    expected = original_splits.drop(deleted_name).rename({moved_name: "b/relabeled.png"}).to_dict()
    assert read_manifest(directory)["split"].to_dict() == expected

    make_image_directory({"a/new": 30, "b/new": 30, "c": 10})
    extended_splits = read_manifest(directory)["split"]
    assert extended_splits[list(expected)].to_dict() == expected
    assert extended_splits.value_counts().to_dict() == pytest.approx(
        {"train": 78, "validation": 9, "test": 22}, abs=1
    )
    assert read_manifest(directory, split_seed=1)["split"].to_dict() != extended_splits.to_dict()
    assert read_manifest(directory)["split"].to_dict() == extended_splits.to_dict()


def test_new_class_of_former_training_images_gets_held_out_images(make_image_directory):
    directory = make_image_directory({"a": 20, "b": 20})
    (directory / "c").mkdir()
    for name in (
        read_manifest(make_image_directory({"c/new": 5})).query("split == 'train' and label == 'a'").index[:4]
    ):
        (directory / "d").mkdir(exist_ok=True)
        (directory / name).rename(directory / "d" / name[2:])
    assert [sizes[3] for sizes in get_class_sizes(prepare_source(directory)).values()] == [2, 1, 1]


@pytest.mark.parametrize(("image_count", "max_moved_count"), [(60, 3), (3000, 0)])
def test_without_earlier_assignments_an_edit_moves_few_test_images(image_count, max_moved_count):
    images, labels = generate_noise_image(image_count, 2, 2, 3), np.arange(image_count) % 2

    def select_test_rows(labels, rows):
        source = ImageSet(["a", "b"], {"train": Split(images, labels).select_rows(rows)})
        return set(
            complete_splits(source, DatasetConfig(name="photos", path="photos")).splits["test"].row_indices
        )

    expected = select_test_rows(labels, np.arange(image_count))
    for row in sorted(expected)[:5]:
        relabeled_rows = select_test_rows(labels ^ (np.arange(image_count) == row), np.arange(image_count))
        remaining_rows = select_test_rows(labels, np.delete(np.arange(image_count), row))
        assert (
            len(relabeled_rows ^ expected) <= max_moved_count
            and len(remaining_rows ^ expected - {row}) <= max_moved_count
        )


def test_damaged_assignments_table_is_rebuilt(make_image_directory):
    directory = make_image_directory({"a": 10, "b": 10})
    expected, assignments_path = (
        prepare_source(directory).fingerprints,
        directory.parent / "results/out.splits.csv",
    )
    content = assignments_path.read_bytes()
    assignments_path.write_bytes(b"")
    assert (prepare_source(directory).fingerprints, assignments_path.read_bytes()) == (expected, content)


def test_placeholder_group_is_equivalent_to_an_empty_cell(make_image_directory):
    directory = make_image_directory({"images": 50})

    def prepare_with_group(group, file_name):
        rows = [(f"{row:03}.png", row % 2, group if row < 30 else row // 2) for row in range(50)]
        write_table(directory, rows)
        return prepare_source(directory, file_name, near_duplicates="ignore")

    expected = prepare_with_group("", "expected.h5")
    assert expected.sizes["test"] == 10
    for index, placeholder in enumerate(["NA", "n/a", "NaN", "None", "unknown", "-1", "#N/A", "#REF!"]):
        assert prepare_with_group(placeholder, f"{index}.h5").fingerprints == expected.fingerprints, (
            placeholder
        )


@pytest.mark.parametrize("seed", range(5))
def test_oversized_group_stays_in_training(seed):
    groups = np.arange(300).clip(min=180)
    source = ImageSet(
        ["a", "b"], {"train": Split(generate_noise_image(300, 2, 2, 3), np.arange(300) % 2, groups=groups)}
    )
    splits = complete_splits(source, DatasetConfig(name="sample", split_seed=seed)).splits
    assert [len(splits[name]) for name in SPLITS] == [216, 24, 60]


def test_image_shared_by_all_groups_does_not_merge_them():
    images, groups = generate_noise_image(200, 2, 2, 3), np.arange(200) // 10
    images[::10] = 0
    source = ImageSet(["a", "b"], {"train": Split(images, groups % 2, groups=groups)})
    splits = complete_splits(source, DatasetConfig(name="sample")).splits
    assert [len(splits[name]) for name in SPLITS] == [14 * 9, 2 * 9, 4 * 10]


@given(strategies.lists(strategies.integers(2, 60), min_size=4, max_size=10))
def test_four_groups_suffice_for_two_test_groups(group_sizes):
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    train = Split(generate_noise_image(len(groups), 2, 2, 3), np.arange(len(groups)) % 2, groups=groups)
    splits = complete_splits(ImageSet(["a", "b"], {"train": train}), DatasetConfig(name="sample")).splits
    assert len(set(splits["test"].groups)) > 1


@given(strategies.integers(0, 10**6), strategies.integers(2, 4), strategies.booleans())
def test_no_group_or_duplicate_spans_generated_splits(seed, class_count, groups_mix_classes):
    generator = np.random.default_rng(seed)
    groups = generator.integers(0, 80, 400)
    labels = generator.integers(0, class_count, 400) if groups_mix_classes else groups % class_count
    labels[generator.random(400) < 0.2] = -1
    images = generate_noise_image(400, 2, 2, 3, seed=seed)
    images[:5] = images[5:10]
    source = ImageSet(list("abcd"[:class_count]), {"train": Split(images, labels, groups=groups)})
    splits = complete_splits(source, DatasetConfig(name="sample", split_seed=seed)).splits
    for keys_per_split in (
        [set(splits[name].groups) for name in SPLITS],
        [set(map(bytes, splits[name].images)) for name in SPLITS],
    ):
        assert sum(map(len, keys_per_split)) == len(set().union(*keys_per_split))
    labeled_count = (labels >= 0).sum()
    assert sum((split.labels >= 0).sum() for split in splits.values()) == labeled_count
    assert 0.18 < len(splits["test"]) / labeled_count < 0.35
