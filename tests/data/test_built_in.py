"""The loaders of the built-in datasets, on small files in the published formats."""

import gzip
import io
import struct
import tarfile

import numpy as np
import pytest
import torchvision
from scipy.io import savemat

from tests.support.datasets import generate_noise_image
from viewsmith.data import built_in

IMAGES = generate_noise_image(6, 32, 32, 3)


@pytest.fixture(autouse=True)
def disable_downloads(monkeypatch):
    monkeypatch.setattr(built_in, "fetch_archive", lambda archive, directory: directory / archive.file_name)


def test_urls_and_checksums_match_torchvision():
    for split, archive in built_in.SVHN_ARCHIVES.items():
        expected = torchvision.datasets.SVHN.split_list[split]
        assert [archive.url, archive.file_name, archive.md5_checksums[0]] == expected
    reference = torchvision.datasets.FashionMNIST
    archives = [archive for pair in built_in.FASHION_MNIST_ARCHIVES.values() for archive in pair]
    actual = [(archive.url, archive.md5_checksums[0]) for archive in archives]
    assert actual == [(reference.mirrors[0] + name, checksum) for name, checksum in reference.resources]
    assert reference.classes == built_in.FASHION_MNIST_CLASSES


def test_cifar10_batches_are_parsed_in_order_of_their_names(tmp_path):
    batch_names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for label in reversed(range(6)):
            record = bytes([label]) + IMAGES[label].transpose(2, 0, 1).tobytes()
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{batch_names[label]}.bin")
            member.size = len(record)
            archive.addfile(member, io.BytesIO(record))
    splits = built_in.load_cifar10(tmp_path).splits
    assert np.array_equal(splits["train"].images, IMAGES[:5])
    assert (splits["train"].labels.tolist(), splits["test"].labels.tolist()) == ([0, 1, 2, 3, 4], [5])


def test_svhn_axes_are_reordered_and_label_10_becomes_0(tmp_path):
    labels = np.array([[10], [1], [2], [9], [10], [5]], np.uint8)
    for split in ("train", "test"):
        savemat(tmp_path / f"{split}_32x32.mat", {"X": np.moveaxis(IMAGES, 0, -1), "y": labels})
    test = built_in.load_svhn(tmp_path).splits["test"]
    assert np.array_equal(test.images, IMAGES)
    assert test.labels.tolist() == [0, 1, 2, 9, 0, 5]


def test_fashion_mnist_idx_files_are_parsed(tmp_path):
    gray_images = IMAGES[:, :28, :28, :1]
    image_content = struct.pack(">4i", 2051, 6, 28, 28) + gray_images.tobytes()
    label_content = struct.pack(">2i", 2049, 6) + bytes(range(6))
    for prefix in ("train", "t10k"):
        (tmp_path / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(image_content))
        (tmp_path / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(label_content))
    train = built_in.load_fashion_mnist(tmp_path).splits["train"]
    assert np.array_equal(train.images, gray_images)
    assert train.labels.tolist() == list(range(6))


def test_sample_is_small_and_balanced(tmp_path):
    assert built_in.SAMPLE_PATH.stat().st_size <= 3_000_000
    splits = built_in.load_sample(tmp_path).splits
    assert [np.bincount(split.labels).tolist() for split in splits.values()] == [[500] * 10, [100] * 10]
