import pytest
from lightly import transforms as lightly
from torchvision.transforms import v2

from viewsmith.augment.recipes import RECIPES, build_default_policy


def build_lightly_transform(method, size):
    """Follows lightly's benchmarks on CIFAR-10 (32 px), Imagenette (128 px) and ImageNet (224 px)."""
    blur_options = {"gaussian_blur": 0} if size <= 64 else {}
    options = blur_options | {"cj_strength": 0.5} if size <= 128 else {}
    if method == "byol":
        view_classes = lightly.BYOLView1Transform, lightly.BYOLView2Transform
        return lightly.BYOLTransform(*(view_class(size, **blur_options) for view_class in view_classes))
    if method == "swav":
        crops = {"crop_sizes": [size], "crop_counts": [2], "crop_min_scales": [0.14], "crop_max_scales": [1]}
        return lightly.SwaVTransform(**{32: crops, 128: {"crop_sizes": (128, 64)}, 224: {}}[size], **options)
    if method == "simsiam":
        return lightly.SimSiamTransform(size, **blur_options)
    return lightly.SimCLRTransform(size, **options)


def flatten_transform(transform):
    if isinstance(transform, v2.Compose):
        return [step for child in transform.transforms for step in flatten_transform(child)]
    return flatten_transform(transform.transform) if "View" in type(transform).__name__ else [transform]


@pytest.mark.parametrize("method", RECIPES)
@pytest.mark.parametrize("size", [32, 128, 224])
def test_default_recipe_has_the_settings_of_lightly(method, size):
    policy = build_default_policy(method, size)
    operators = {operator.name: operator for operator in policy.operators}
    view_transforms = build_lightly_transform(method, size).transforms
    for view_index, (group, transform) in enumerate(zip(policy.group_by_view, view_transforms, strict=True)):
        steps = {type(step).__name__: step for step in flatten_transform(transform)}
        crop, jitter = steps["RandomResizedCrop"], steps["RandomApply"].transforms[0]
        assert crop.size[0] == round(group.size * size)
        area_range = (operators["RandomResizedCrop"].intensity, 1) if view_index < 2 else group.area
        assert tuple(crop.scale) == area_range
        jitter_ranges = jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue
        for name, (_, maximum) in zip(("Brightness", "Contrast", "Color", "Hue"), jitter_ranges, strict=True):
            assert operators[name].intensity == pytest.approx(maximum)
            assert operators[name].probability == pytest.approx(steps["RandomApply"].p)
        assert operators["HorizontalFlip"].intensity == steps["RandomHorizontalFlip"].p
        assert operators["Grayscale"].intensity == steps["RandomGrayscale"].p
        for name, step_name in (("GaussianBlur", "GaussianBlur"), ("Solarize", "RandomSolarization")):
            actual = operators[name].get_view_probability(view_index) if name in operators else 0
            assert actual == (steps[step_name].prob if step_name in steps else 0)
        assert policy.normalization.mean == tuple(steps["Normalize"].mean)
