"""Label tables, and the groups and splits that they define."""

import shutil

import numpy as np
import pytest

from tests.support.datasets import (
    compute_source_fingerprint,
    get_class_sizes,
    prepare_source,
)
from viewsmith.core.errors import UserError
from viewsmith.data.images import SPLITS

pytestmark = pytest.mark.usefixtures("skip_conflict_check")

ROWS = [(f"{index:03}.png", "café" if index < 10 else "tea") for index in range(20)]
TABLE = "file,label\n" + "".join(f"{file_name},{label}\n" for file_name, label in ROWS)


@pytest.fixture
def prepare_with_table(make_image_directory):
    directory = make_image_directory({"images": 20})

    def write_and_prepare(content, **options):
        (directory / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        # The images are distinct noise, so the search for near-duplicates would only cost time.
        return prepare_source(directory, near_duplicates="ignore", **options)

    return write_and_prepare


def test_table_and_class_directories_give_equal_fingerprints(prepare_with_table, tmp_path):
    for file_name, label in ROWS:
        (tmp_path / "classes" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "photos/images" / file_name, tmp_path / "classes" / label)
    actual, expected = prepare_with_table(TABLE), prepare_source(tmp_path / "classes", "expected.h5")
    assert (actual.classes, actual.fingerprints) == (["café", "tea"], expected.fingerprints)
    original_fingerprint = compute_source_fingerprint(tmp_path / "photos")
    prepare_with_table(TABLE.replace("000.png,café", "000.png,tea"))
    assert compute_source_fingerprint(tmp_path / "photos") != original_fingerprint


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\n" + TABLE.replace(",", ";") + ";\n;\n",
        "Image\n\n" + TABLE.replace(",", "\t").replace("\n", "\r"),
        TABLE.replace("file,label", "File Name,Class").replace(",", " , ").replace("\n0", "\n\n0"),
        TABLE.replace("\n0", "\nC:\\data\\images\\0").replace(".png", ".PNG"),
        TABLE.replace(".png", "").replace("é", "e\u0301"),
        "".join(
            f'{number or ""},"{line}",,\n'.replace(",c", '","c').replace(",t", '","t').replace(",l", '","l')
            for number, line in enumerate(TABLE.splitlines())
        ),
        "file,label\n" + "".join(f"{file_name},{label}\n" for file_name, label in ROWS[::-1] + ROWS[:2]),
    ],
)
def test_table_dialects_give_equal_fingerprints(prepare_with_table, content):
    expected, actual = prepare_with_table(TABLE, file_name="expected.h5"), prepare_with_table(content)
    assert (actual.classes, actual.fingerprints) == (expected.classes, expected.fingerprints)


def test_empty_labels_and_unlisted_images_are_unlabeled(prepare_with_table):
    data = prepare_with_table(TABLE.replace("000.png,café", "000.png,").replace("019.png,tea\n", ""))
    assert data.read_labels("train").tolist().count(-1) == 2


def test_configured_columns_give_labels_and_splits(prepare_with_table):
    rows = (
        f"{file_name},{label},{('Train', 'train', '', 'VAL', 'test')[row % 5]}\n"
        for row, (file_name, label) in enumerate(ROWS)
    )
    data = prepare_with_table(
        "scan,dx,fold\n" + "".join(rows), columns={"file": "scan", "label": "dx", "split": "fold"}
    )
    assert get_class_sizes(data) == {"train": [6, 6], "validation": [2, 2], "test": [2, 2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.encode("cp1252"), 'Save it as "CSV UTF-8"'),
        (TABLE.removeprefix("file,label\n"), 'no column headed "file"'),
        (TABLE.replace("label", "dx"), 'If "dx" contains the labels'),
        (TABLE.replace("label", "label,class"), 'columns "label" and "class"'),
        (TABLE + "000.png,tea\n", "Row 22 .* lists 000.png again"),
        (TABLE + "missing.png,tea\n", "missing.png: No such file"),
        (TABLE.replace("019.png,tea", "019.png,Tea"), '"Tea" and "tea"'),
        (TABLE.replace("019.png,tea", "019.png,NA"), 'Row 21 .* "NA", which may be a class'),
        (TABLE.replace("019.png,tea", "019.png,tea, green"), "Row 21 .* more cells"),
        (TABLE.replace("005.png,", '005.png,"'), "quote that is never closed"),
        (TABLE.replace(".png", ".jpg"), "names none of the images"),
        (
            TABLE.replace("label", "label,split").replace("tea", "tea,tset"),
            'split "tset" .did you mean "test"',
        ),
        (TABLE.replace("label", "label,split").replace("tea", "tea,test"), 'class "tea", which .* lacks'),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(prepare_with_table, content, message):
    with pytest.raises(UserError, match=message):
        prepare_with_table(content)


def test_one_table_per_split_is_read_and_labels_none_keeps_its_groups(make_image_directory):
    directory = make_image_directory({"images": 40})
    for name, rows in (("train", range(32)), ("test_labels", range(32, 40))):
        lines = "".join(f"{row:03},{'ab'[row % 2]},{row // 4}\n" for row in rows)
        (directory / f"{name}.csv").write_text(f"id,label,patient\n{lines}")
    assert get_class_sizes(prepare_source(directory))["test"] == [4, 4]
    unlabeled = prepare_source(directory, labels="none")
    assert (unlabeled.classes, unlabeled.read_groups("test").tolist()) == ([], [0] * 4 + [1] * 4)


@pytest.mark.parametrize(
    ("header", "group_size"), [("lesion_id,age", 2), ("Lesion ID,patient", 4), ("slide_id,CaseID", 4)]
)
def test_fallback_group_columns_apply_in_order_of_precedence(prepare_with_table, header, group_size):
    rows = (
        f"{file_name},{'ab'[index % 2]},{index // 2},{index // 4}"
        for index, (file_name, _) in enumerate(ROWS)
    )
    data = prepare_with_table("\n".join([f"file,label,{header}", *rows]))
    assert {size for split in SPLITS for size in np.bincount(data.read_groups(split))} == {group_size}


def test_unconfigured_table_never_overrides_class_directories(make_image_directory):
    directory = make_image_directory({"a": 9, "b": 9})
    (directory / "history.csv").write_text("epoch,loss\n001,0.5\n")
    assert prepare_source(directory).classes == ["a", "b"]
    (directory / "predictions.csv").write_text("file,label\na/000.png,a\nb/000.png,b\n")
    with pytest.raises(UserError, match="csv and the directories differ"):
        prepare_source(directory)


def test_group_in_two_source_splits_is_rejected(prepare_with_table):
    rows = (
        f"{file_name},{label},{'test' if row % 5 == 0 else 'train'},p{row // 2}\n"
        for row, (file_name, label) in enumerate(ROWS)
    )
    with pytest.raises(
        UserError, match=r"both the train and the test split: images/001.png and images/000.png"
    ):
        prepare_with_table("file,label,split,patient\n" + "".join(rows))
