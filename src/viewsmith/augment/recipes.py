"""The default recipe of each method: lightly's transform for it, or its paper's, expressed as a policy."""

from dataclasses import dataclass

from viewsmith.augment.policy import Policy
from viewsmith.core.catalog import REFERENCE_IMAGE_SIZE
from viewsmith.core.errors import UserError
from viewsmith.core.policy import Normalization, Operator, ViewGroup
from viewsmith.core.pretext_tasks import TASK_NAMES

# The recipes follow lightly's benchmarks. Images up to the first size get the CIFAR-10 settings (no blur,
# weaker color jitter), and images from the second size on get the ImageNet settings. Sizes in between get
# those for Imagenette at 128 px (blur, weaker color jitter).
MAX_SMALL_IMAGE_SIZE = 64
IMAGENET_IMAGE_SIZE = 224
# The largest standard deviation of the blur, in pixels.
MAX_BLUR_PIXELS = 2


@dataclass(frozen=True)
class Recipe:
    """The settings in which the default recipes of methods differ.

    Attributes:
        min_crop_area: The minimum area of a crop, as a fraction of the image's area.
        jitter: The ranges of the color jitter for brightness, contrast, saturation and hue.
        low_resolution_jitter_scale: The factor on `jitter` for images below `IMAGENET_IMAGE_SIZE`.
        blur_probability: The probability of the blur: one value, or one per view.
        solarize_probability: The probability of solarization in each view, or None to omit the operator.
        multi_crop: Whether the method uses SwAV's groups of large and small views.
    """

    min_crop_area: float
    jitter: tuple[float, float, float, float]
    low_resolution_jitter_scale: float = 1
    blur_probability: float | tuple[float, float] = 0.5
    solarize_probability: tuple[float, float] | None = None
    multi_crop: bool = False


_SIMCLR_RECIPE = Recipe(0.08, (0.8, 0.8, 0.8, 0.2), low_resolution_jitter_scale=0.5)
RECIPES = {
    "byol": Recipe(0.08, (0.4, 0.4, 0.2, 0.1), blur_probability=(1, 0.1), solarize_probability=(0, 0.2)),
    "simsiam": Recipe(0.2, (0.4, 0.4, 0.4, 0.1)),
    "nnclr": _SIMCLR_RECIPE,
    "swav": Recipe(0.14, (0.8, 0.8, 0.8, 0.2), low_resolution_jitter_scale=0.5, multi_crop=True),
    "simclr": _SIMCLR_RECIPE,
}
# Transformation prediction uses one view, with a flip and a crop after padding by this many pixels.
TASK_PADDING = 2
_PRETEXT_TASK_POLICY = Policy(
    operators=(
        *(Operator(name=name, intensity=TASK_PADDING) for name in ("TranslateX", "TranslateY")),
        Operator(name="HorizontalFlip", intensity=0.5),
    ),
    views=(ViewGroup(count=1),),
)


def build_default_policy(method: str, image_size: int, swav_views: str = "lightly") -> Policy:
    """Builds a method's default recipe, without constraints and with ImageNet's normalization.

    Args:
        method: A key of `RECIPES`, or the name of a transformation prediction task.
        image_size: The edge length of the images, in pixels.
        swav_views: The layout of a multi-crop method's views, "lightly" or "thesis".
    """
    if method in TASK_NAMES:
        return _PRETEXT_TASK_POLICY
    recipe = RECIPES[method]
    jitter_scale = recipe.low_resolution_jitter_scale if image_size < IMAGENET_IMAGE_SIZE else 1
    brightness, contrast, saturation, hue = (jitter_scale * limit for limit in recipe.jitter)
    jitter = {"Brightness": 1 + brightness, "Contrast": 1 + contrast, "Color": 1 + saturation, "Hue": hue}
    operators = [
        Operator(name="RandomResizedCrop", intensity=recipe.min_crop_area),
        Operator(name="HorizontalFlip", intensity=0.5),
        *(Operator(name=name, intensity=jitter[name], probability=0.8, coin="jitter") for name in jitter),
        Operator(name="Grayscale", intensity=0.2),
    ]
    if image_size > MAX_SMALL_IMAGE_SIZE:
        sigma = MAX_BLUR_PIXELS * REFERENCE_IMAGE_SIZE / image_size
        operators.append(Operator(name="GaussianBlur", intensity=sigma, probability=recipe.blur_probability))
    if probability := recipe.solarize_probability:
        operators.append(Operator(name="Solarize", intensity=0.5, probability=probability, sampling="fixed"))
    views = _build_multi_crop_views(image_size, swav_views) if recipe.multi_crop else (ViewGroup(),)
    return Policy(operators=tuple(operators), views=views)


def fill_policy_defaults(policy: Policy, default_policy: Policy) -> Policy:
    """Returns a copy of a policy in which omitted views and an omitted normalization are filled in.

    Args:
        policy: The policy to complete. A normalization that equals the field's default counts as omitted.
        default_policy: The default recipe for the method and the dataset, which provides the values.

    Raises:
        UserError: If the policy's own normalization has a different channel count than the dataset.
    """
    is_omitted = policy.normalization == Normalization()
    normalization = default_policy.normalization if is_omitted else policy.normalization
    if normalization.channels != default_policy.normalization.channels:
        raise UserError(
            f"The policy's normalization has {normalization.channels} channels, and these images need "
            f'{default_policy.normalization.channels}. Remove "normalization" from the policy.'
        )
    return policy.with_views(default_policy.views).model_copy(update={"normalization": normalization})


def _build_multi_crop_views(image_size: int, layout: str) -> tuple[ViewGroup, ...]:
    large_area, small_area = (0.14, 1.0), (0.05, 0.14)
    if layout == "thesis":
        return ViewGroup(size=24 / 32, area=large_area), ViewGroup(count=4, size=8 / 32, area=small_area)
    large_views = ViewGroup(area=large_area)
    if image_size <= MAX_SMALL_IMAGE_SIZE:
        return (large_views,)
    small_view_size = 64 / 128 if image_size < IMAGENET_IMAGE_SIZE else 96 / 224
    return large_views, ViewGroup(count=6, size=small_view_size, area=small_area)
