"""Damaged state files are rebuilt or named."""

import numpy as np
import pytest

from viewsmith.core.errors import UserError
from viewsmith.core.files import write_text_once
from viewsmith.core.storage import read_arrays, read_arrays_or_empty, write_arrays


@pytest.mark.parametrize(
    ("stored", "expected"), [("", "float32"), ("bfl", "float32"), ("bfloat16", "bfloat16")]
)
def test_a_damaged_precision_file_is_rebuilt(tmp_path, stored, expected):
    (path := tmp_path / "precision-cpu.txt").write_text(stored)
    assert write_text_once("float32", path, ("float32", "bfloat16")) == path.read_text() == expected


@pytest.mark.parametrize("size", [0, 3000])
def test_a_truncated_hdf5_file_is_named(tmp_path, size):
    write_arrays({"hits": np.ones(1000)}, path := tmp_path / "a.h5")
    path.write_bytes(path.read_bytes()[:size])
    assert read_arrays_or_empty(path) == {}
    with pytest.raises(UserError, match=r"a\.h5 is damaged"):
        read_arrays(path)
