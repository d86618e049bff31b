"""Loads the built-in datasets from their published archives."""

import gzip
import tarfile
from pathlib import Path

import numpy as np

from viewsmith.core.storage import Array
from viewsmith.data.images import ImageSet, Split
from viewsmith.data.readers.download import Archive, fetch_archive

# The binary version, because the Python version consists of pickles.
CIFAR10_ARCHIVE = Archive(
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", ("c32a1d4ab5d03f1284b67883e8d87530",)
)
CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]

_SVHN_URL = "http://ufldl.stanford.edu/housenumbers"
SVHN_ARCHIVES = {
    "train": Archive(f"{_SVHN_URL}/train_32x32.mat", ("e26dedcc434d2e4c54c9b2d4a06d8373",)),
    "test": Archive(f"{_SVHN_URL}/test_32x32.mat", ("eb5a983be6a315427106f1b164d9cef3",)),
}

_FASHION_MNIST_URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
# Per split, the images and the labels. Each second checksum is that of Debian's dataset-fashion-mnist.
FASHION_MNIST_ARCHIVES = {
    "train": (
        Archive(
            f"{_FASHION_MNIST_URL}/train-images-idx3-ubyte.gz",
            ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "cf8536b0aa1a6ac5fa3f23001093305c"),
        ),
        Archive(
            f"{_FASHION_MNIST_URL}/train-labels-idx1-ubyte.gz",
            ("25c81989df183df01b3e8a0aad5dffbe", "10bea18fdb374794d4bb42e356e600c9"),
        ),
    ),
    "test": (
        Archive(
            f"{_FASHION_MNIST_URL}/t10k-images-idx3-ubyte.gz",
            ("bef4ecab320f06d8554ea6380940ec79", "f78720b4224f21cce2f2ccf2d7a94c9a"),
        ),
        Archive(
            f"{_FASHION_MNIST_URL}/t10k-labels-idx1-ubyte.gz",
            ("bb300cfdad3c16e7a12a480ee83cd310", "0d30e22e447f3c33dab9ed536400ac01"),
        ),
    ),
}
FASHION_MNIST_CLASSES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]
SAMPLE_PATH = Path(__file__).with_name("sample") / "fashion_mnist.npz"


def load_cifar10(download_directory: Path) -> ImageSet:
    """Loads the training and test splits of CIFAR-10.

    Args:
        download_directory: The directory that caches the archive.
    """
    with tarfile.open(fetch_archive(CIFAR10_ARCHIVE, download_directory)) as archive:
        batches = {
            Path(member.name).stem: file.read()
            for member in archive
            if member.name.endswith(".bin") and (file := archive.extractfile(member))
        }

    def parse_batches(batch_names: list[str]) -> Split:
        # A record is one label byte followed by a C×H×W image.
        content = b"".join(batches[name] for name in batch_names)
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        return Split(records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0])

    train = parse_batches([f"data_batch_{number}" for number in range(1, 6)])
    return ImageSet(CIFAR10_CLASSES, {"train": train, "test": parse_batches(["test_batch"])})


def load_svhn(download_directory: Path) -> ImageSet:
    """Loads the training and test splits of SVHN's cropped digits.

    Args:
        download_directory: The directory that caches the archives.
    """
    from scipy.io import loadmat

    splits = {}
    for name, archive in SVHN_ARCHIVES.items():
        arrays = loadmat(fetch_archive(archive, download_directory))
        # The images are H×W×C×N, and the digit 0 has the label 10.
        splits[name] = Split(arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel() % 10)
    return ImageSet([str(digit) for digit in range(10)], splits)


def load_fashion_mnist(download_directory: Path) -> ImageSet:
    """Loads the training and test splits of Fashion-MNIST.

    Args:
        download_directory: The directory that caches the archives.
    """

    def read_idx_file(archive: Archive, header_bytes: int) -> Array:
        content = gzip.decompress(fetch_archive(archive, download_directory).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    splits = {
        name: Split(read_idx_file(image_archive, 16).reshape(-1, 28, 28, 1), read_idx_file(label_archive, 8))
        for name, (image_archive, label_archive) in FASHION_MNIST_ARCHIVES.items()
    }
    return ImageSet(FASHION_MNIST_CLASSES, splits)


def load_sample(download_directory: Path) -> ImageSet:
    """Loads the subset of Fashion-MNIST that ships with the package.

    Args:
        download_directory: Unused. All registered loaders take this argument.
    """
    with np.load(SAMPLE_PATH) as arrays:
        splits = {
            name: Split(arrays[f"{name}_images"], arrays[f"{name}_labels"]) for name in ("train", "test")
        }
    return ImageSet(FASHION_MNIST_CLASSES, splits)
