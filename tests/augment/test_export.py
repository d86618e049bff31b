"""Compares `Policy.transform` and `Policy.batched` with the views that the search generates."""

import pickle

import numpy as np
import pytest
import torch
from lightly.data import LightlyDataset
from PIL import Image
from scipy import stats

import viewsmith
from tests.support.datasets import generate_noise_image
from viewsmith.augment.export import export_source
from viewsmith.augment.policy import Policy, save_policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.augment.views import ViewGenerator
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator, ViewGroup
from viewsmith.data.readers.decoding import decode_array, decode_file

IMAGE = Image.fromarray(generate_noise_image(4, 4, 3)).resize((32, 32), Image.Resampling.BICUBIC)
MULTIBAND_PIXELS = (
    np.dstack([np.asarray(IMAGE), np.asarray(IMAGE.rotate(90))])[..., :5].astype(np.uint16) * 40
)
MULTIBAND_NORMALIZATION = {
    "mean": [0.5] * 5,
    "std": [0.25] * 5,
    "low": [0] * 5,
    "high": [255 * 40 / 65535] * 5,
}
CPU = torch.device("cpu")


def generate_search_views(policy, count, pixels=None):
    image = torch.tensor(np.asarray(IMAGE) if pixels is None else pixels).permute(2, 0, 1)
    return ViewGenerator(policy.with_views(), 0, CPU).generate_network_inputs(
        image.expand(count, -1, -1, -1).contiguous()
    )


def generate_exported_views(policy, count, image=IMAGE):
    torch.manual_seed(0)
    transform = policy.transform(32)
    return [torch.stack(views) for views in zip(*(transform(image) for _ in range(count)), strict=True)]


def assert_same_distribution(expected_views, actual_views):
    """Compares the mean, the contrast, the colors, the layout and the sharpness of each view."""
    for expected_batch, actual_batch in zip(expected_views, actual_views, strict=True):
        assert expected_batch.shape[1:] == actual_batch.shape[1:]
        statistics = compute_view_statistics(expected_batch), compute_view_statistics(actual_batch)
        for expected, actual in zip(*statistics, strict=True):
            # The margin is for Pillow's rounding to 8 bits.
            assert stats.wasserstein_distance(expected, actual) < 0.025 + 0.2 * expected.std()


def compute_view_statistics(views):
    top, bottom = views.chunk(2, dim=2)
    left, right = views.chunk(2, dim=3)
    feature_maps = (
        views,
        views**2 / 2,
        views[:, :1] - views[:, -1:],
        top - bottom,
        left - right,
        views.diff().abs(),
    )
    return [feature_map.mean(dim=(1, 2, 3)).numpy() for feature_map in feature_maps]


def build_strong_operator(name):
    spec = OPERATORS[name]
    extreme = spec.high if spec.high > spec.neutral else spec.low
    return Operator(name=name, intensity=spec.neutral + 0.7 * (extreme - spec.neutral))


@pytest.mark.parametrize("name", OPERATORS)
def test_exported_operator_matches_the_search(name):
    policy = Policy(operators=[build_strong_operator(name)], views=[ViewGroup(count=1)])
    assert_same_distribution(generate_search_views(policy, 1500), generate_exported_views(policy, 400))


@pytest.mark.parametrize("method", ["byol", "swav"])
def test_probability_groups_view_probabilities_and_view_groups_are_exported(method):
    policy = build_default_policy(method, 224)
    assert_same_distribution(generate_search_views(policy, 1000), generate_exported_views(policy, 300))


def test_distribution_check_rejects_a_different_policy():
    with pytest.raises(AssertionError):
        assert_same_distribution(
            generate_search_views(build_default_policy("simsiam", 32), 1000),
            generate_exported_views(build_default_policy("byol", 32), 300),
        )


def test_composed_affine_warp_matches_the_search_pixel_by_pixel():
    operators = [build_strong_operator(name) for name, spec in OPERATORS.items() if spec.stage == "affine"]
    policy = Policy(sampling="fixed", operators=operators)
    errors = (generate_search_views(policy, 1)[0] - generate_exported_views(policy, 1)[0]).abs()
    assert errors.median() < 0.02
    assert errors.mean() < 0.05


def test_multiband_16_bit_images_match_in_all_implementations():
    policy = Policy(
        operators=[build_strong_operator(name) for name in OPERATORS if name != "Solarize"],
        normalization=MULTIBAND_NORMALIZATION,
    )
    expected = generate_search_views(policy, 1000, (MULTIBAND_PIXELS / (255 * 40)).astype(np.float32))
    assert_same_distribution(expected, generate_exported_views(policy, 250, MULTIBAND_PIXELS))
    assert_same_distribution(
        expected, policy.batched(32)(torch.tensor(MULTIBAND_PIXELS).permute(2, 0, 1).expand(500, -1, -1, -1))
    )


def test_missing_values_and_transparency_are_handled_as_in_the_search(tmp_path):
    elevations = np.float32(generate_noise_image(20, 20)) * 3
    elevations[:2, :2] = [[np.nan, -9999], [-3e38, np.inf]]
    policy = Policy(operators=[], normalization={"low": [0], "high": [765]})
    expected = generate_search_views(policy, 1, decode_array(elevations, 16).pixels / 765)[0]
    torch.testing.assert_close(policy.transform(16)(elevations)[0], expected[0], atol=1e-3, rtol=0)
    torch.testing.assert_close(
        policy.batched(16)(torch.tensor(elevations)[None, None])[0], expected, atol=1e-3, rtol=0
    )
    with pytest.raises(ValueError, match="Pass floats"):
        policy.transform(16)(IMAGE)

    Image.fromarray(generate_noise_image(40, 50, 4)).save(tmp_path / "transparent.png")
    dataset = LightlyDataset(tmp_path, transform=Policy(operators=[]).transform(16))
    dataset.dataset.loader = Image.open
    pixels = decode_file(tmp_path / "transparent.png", 16).pixels
    expected = generate_search_views(Policy(operators=[]), 1, pixels)[0]
    torch.testing.assert_close(dataset[0][0][0], expected[0])


def test_batched_module_follows_the_torch_seed_and_resizes_non_square_images():
    module = build_default_policy("simclr", 32).batched(16)
    images = torch.tensor(np.asarray(IMAGE.resize((48, 32)))).permute(2, 0, 1).expand(400, -1, -1, -1)
    torch.manual_seed(1)
    first_views, second_views = module(images), module(images)
    torch.manual_seed(1)
    assert torch.equal(module(images)[0], first_views[0]) and not torch.equal(first_views[0], second_views[0])
    torch.testing.assert_close(module(images / 255)[0], second_views[0], atol=1e-4, rtol=0)
    transform = build_default_policy("simclr", 32).transform(16)
    assert_same_distribution(
        first_views[:1], [torch.stack([transform(IMAGE.resize((48, 32)))[0] for _ in range(400)])]
    )


@pytest.mark.parametrize("threshold", [0, 0.5, 1])
def test_solarize_inverts_the_same_values_as_in_the_search(threshold):
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    policy = Policy(sampling="fixed", operators=[Operator(name="Solarize", intensity=threshold)])
    expected = generate_search_views(policy, 1, pixels)[0][0]
    torch.testing.assert_close(policy.transform(16)(Image.fromarray(pixels))[0], expected)
    is_black_inverted = expected[0, 0, 0] > 0
    assert is_black_inverted == (threshold == 0)


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif"])
def test_16_bit_file_gives_the_training_views_and_wrong_conversions_are_rejected(tmp_path, suffix):
    values = np.random.default_rng(0).integers(0, 4096, (20, 30), np.uint16)
    exif, path = Image.Exif(), tmp_path / f"scan.{suffix}"
    exif[0x0112] = 3
    Image.fromarray(values).save(path, exif=exif)
    policy = Policy(operators=[], normalization={"low": [0], "high": [4095 / 65535]})
    expected = generate_search_views(policy, 1, decode_file(path, 16).pixels * np.float32(65535 / 4095))[0][0]
    transform = policy.transform(16)
    torch.testing.assert_close(transform(Image.open(path))[0], expected, atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="mode RGB cannot hold"):  # as LightlyDataset would clip it
        transform(Image.open(path).convert("RGB"))
    with pytest.raises(ValueError, match="float32 image has a mean of 20"):
        transform(np.float32(values))
    with pytest.raises(ValueError, match="image means range from 20"):
        policy.batched(16)(torch.tensor(np.float32(values))[None, None])


def test_8_bit_policy_accepts_a_16_bit_image_only_if_it_holds_8_bit_values():
    transform, pixels = Policy(operators=[]).transform(16), generate_noise_image(16, 16)
    image_16_bit = Image.fromarray(pixels.astype(np.uint16) * 257)
    assert torch.equal(transform(image_16_bit)[0], transform(Image.fromarray(pixels))[0])
    with pytest.raises(ValueError, match="more bits"):
        transform(Image.fromarray(pixels.astype(np.uint16) * 16))


@pytest.mark.parametrize(
    "convert_images", [torch.Tensor.float, torch.Tensor.long, lambda images: images / 64 - 2]
)
def test_batched_module_rejects_values_outside_the_unit_range(convert_images):
    with pytest.raises(ValueError, match="takes floats from 0 to 1, but the values range from"):
        build_default_policy("simclr", 32).batched(16)(
            convert_images(torch.tensor(generate_noise_image(2, 3, 16, 16)))
        )


@pytest.mark.parametrize(("low", "high"), [(1000, 5000), (0, 4095), (-1000, 3000), (5, 25)])
def test_policy_in_raw_units_rejects_floats_in_the_unit_range(low, high):
    policy = Policy(operators=[], normalization={"low": (low,), "high": (high,)})
    image = generate_noise_image(16, 16, 3).astype(np.float32) / 255
    for generate_views in (
        policy.transform(16),
        lambda pixels: policy.batched(16)(torch.tensor(pixels).permute(2, 0, 1)[None]),
    ):
        with pytest.raises(ValueError, match="all values lie in 0 to 1"):
            generate_views(image)
        assert generate_views(low + (high - low) * image)[0].std() > 1


def test_pickled_transform_works_in_a_lightly_dataset_with_workers(make_image_directory, tmp_path):
    save_policy(build_default_policy("simclr", 32), tmp_path / "policy.json")
    transform = viewsmith.load_policy(tmp_path / "policy.json").transform(24)
    transform(IMAGE)
    dataset = LightlyDataset(
        make_image_directory({"a": 1, "b": 1}), transform=pickle.loads(pickle.dumps(transform))
    )
    loader = torch.utils.data.DataLoader(
        dataset, sampler=[0] * 4, num_workers=2, multiprocessing_context="fork"
    )
    views = [view for pair, _, _ in loader for view in pair]
    assert {view.shape for view in views} == {(1, 3, 24, 24)}
    assert len({view.numpy().tobytes() for view in views}) == 8


def test_source_contains_no_user_text_and_does_not_import_viewsmith():
    policy = Policy(
        operators=[Operator(name="Hue", intensity=0.1, probability=0.5, coin='"""\nraise SystemExit')]
    )
    assert "SystemExit" not in export_source(policy, 32)
    assert "viewsmith" not in export_source(policy, 32).split('"""', 2)[2]
