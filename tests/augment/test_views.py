from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF

from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.augment.views import ViewGenerator, normalize_images
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Normalization, Operator, ViewGroup
from viewsmith.search.space import SearchSpace

GRAY_IMAGES = torch.full((2000, 1, 4, 4), 0.5)


def generate_views(images, *operators, sampling="random", seed=0):
    policy = Policy(sampling=sampling, operators=operators, views=[ViewGroup()])
    return ViewGenerator(policy, seed, images.device)(images)


def generate_noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def test_two_sided_magnitudes_are_uniform_and_independent_between_views():
    first_view, second_view = (
        view[:, 0, 0, 0] * 2
        for view in generate_views(GRAY_IMAGES, Operator(name="Brightness", intensity=0.6))
    )
    assert stats.kstest(first_view, stats.uniform(0.6, 0.8).cdf).pvalue > 0.01
    assert abs(stats.pearsonr(first_view, second_view).statistic) < 0.07


def test_one_sided_magnitudes_are_uniform_between_the_neutral_value_and_the_intensity():
    ramp = torch.linspace(0, 1, 1024).view(1, 1, 32, 32).expand(5000, -1, -1, -1)
    view, _ = generate_views(ramp, Operator(name="Solarize", intensity=0.6))
    assert stats.kstest(view.amax(dim=(1, 2, 3)), stats.uniform(0.6, 0.4).cdf).pvalue > 0.01


def test_fixed_sampling_gives_identical_views_with_operators_in_catalog_order():
    images = generate_noise(3, 3, 32, 32)
    operators = [
        Operator(name=name, intensity=value)
        for name, value in (("Solarize", 0.3), ("Color", 0.5), ("Rotate", -20))
    ]
    first_view, second_view = generate_views(images, *operators, sampling="fixed")
    expected = TF.solarize(TF.adjust_saturation(TF.rotate(images, -20, InterpolationMode.BILINEAR), 0.5), 0.3)
    assert torch.equal(first_view, second_view)
    # A pixel at the solarization threshold may round either way.
    assert ((first_view - expected).abs() > 1e-4).float().mean() < 1e-3


def test_affine_operators_compose_as_if_applied_sequentially():
    ramp = torch.linspace(0, 1, 64)
    images = (ramp * ramp[:, None])[None, None]
    operators = Operator(name="TranslateX", intensity=4), Operator(name="Rotate", intensity=25)
    view, _ = generate_views(images, *operators, sampling="fixed")
    expected = TF.rotate(TF.affine(images, 0, [8, 0], 1, [0, 0]), 25, InterpolationMode.BILINEAR)
    torch.testing.assert_close(TF.center_crop(view, 32), TF.center_crop(expected, 32), atol=1e-3, rtol=0)


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_flip_intensity_is_its_probability(sampling):
    images = generate_noise(2000, 1, 4, 4)
    view, _ = generate_views(images, Operator(name="HorizontalFlip", intensity=0.3), sampling=sampling)
    assert (view != images).flatten(1).any(dim=1).float().mean() == pytest.approx(0.3, abs=0.03)


def test_probability_can_differ_by_view():
    first_view, second_view = generate_views(
        GRAY_IMAGES, Operator(name="Brightness", intensity=1.5, probability=(0, 0.2)), sampling="fixed"
    )
    assert torch.equal(first_view, GRAY_IMAGES)
    assert (second_view != GRAY_IMAGES).float().mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(("coin", "distinct_view_count"), [("one", 2), (None, 4)])
def test_operators_in_one_probability_group_are_applied_together(coin, distinct_view_count):
    operators = [
        Operator(name=name, intensity=0.3, probability=0.5, coin=coin) for name in ("Brightness", "Contrast")
    ]
    view, _ = generate_views(generate_noise(1, 1, 4, 4).expand(200, -1, -1, -1), *operators, sampling="fixed")
    assert len(view.unique(dim=0)) == distinct_view_count


def test_policies_with_one_seed_get_the_same_draws_for_a_shared_operator():
    brightness, flip = (
        Operator(name="Brightness", intensity=1.4),
        Operator(name="VerticalFlip", intensity=0.5),
    )
    _, expected = generate_views(GRAY_IMAGES, brightness)
    assert torch.equal(generate_views(GRAY_IMAGES, brightness, flip)[1], expected)
    assert not torch.equal(generate_views(GRAY_IMAGES, brightness, seed=1)[1], expected)


def test_thesis_layout_of_swav_has_two_large_and_four_small_views():
    views = ViewGenerator(build_default_policy("swav", 32, "thesis"), 0, torch.device("cpu"))(
        generate_noise(2, 3, 32, 32)
    )
    assert [view.shape[-1] for view in views] == [24, 24, 8, 8, 8, 8]


@given(st.integers(0, 999), st.sampled_from(["fixed", "random"]), st.sampled_from([1, 3]))
def test_random_policy_preserves_the_shape_and_the_value_range(seed, sampling, channels):
    images = generate_noise(8, channels, 16, 16).round()
    for view in generate_views(
        images, *SearchSpace.from_config(SearchConfig(), Constraints()).draw(Random(seed)), sampling=sampling
    ):
        assert view.shape == images.shape
        assert -1e-5 <= view.min() <= view.max() <= 1 + 1e-5


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(("sampling", "probability"), [("fixed", 1), ("fixed", 0.5), ("random", 1)])
def test_has_identical_views_matches_the_generated_views(name, sampling, probability):
    operator = Operator(name=name, intensity=0.7 * OPERATORS[name].high, probability=probability)
    policy = Policy(sampling=sampling, operators=[operator], views=[ViewGroup()])
    first_view, second_view = ViewGenerator(policy, 0, torch.device("cpu"))(generate_noise(32, 3, 8, 8))
    assert policy.has_identical_views == torch.equal(first_view, second_view)
    assert not policy.model_copy(update={"views": (ViewGroup(area=(0.5, 0.5)),)}).has_identical_views


def test_gray_images_are_normalized_like_their_rgb_expansion():
    images, normalization = generate_noise(2, 1, 8, 8), Normalization()
    expected = TF.normalize(images.expand(-1, 3, -1, -1), normalization.mean, normalization.std)
    torch.testing.assert_close(normalize_images(images, normalization), expected)
