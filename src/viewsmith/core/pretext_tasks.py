"""The tasks of transformation prediction (Pal, Nallamothe and Savvides)."""

from itertools import combinations
from typing import Literal, NamedTuple, Self

from viewsmith.core.catalog import REFERENCE_IMAGE_SIZE
from viewsmith.core.errors import UserError
from viewsmith.core.validation import StrictModel

TRANSFORMATIONS = ("rotation", "translation", "scale")
TASK_NAMES = tuple("+".join(names) for count in (1, 2, 3) for names in combinations(TRANSFORMATIONS, count))
# (vertical, horizontal) signs. A task with n directions uses the first n.
SHIFT_DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))

# The channel count of the paper's network. It is defined here because the configuration imports no torch.
VTSS_WIDTH = 192

Crop = Literal["full", "center"]
Angle = Literal[90, 180, 270]


class TransformParams(NamedTuple):
    """A square crop window and the rotation that follows the crop.

    Attributes:
        top: The window's first row.
        left: The window's first column.
        size: The window's edge length in pixels.
        quarter_turns: The number of counterclockwise rotations by 90 degrees.
    """

    top: int
    left: int
    size: int
    quarter_turns: int = 0

    @property
    def window(self) -> tuple[slice, slice]:
        """The window's row slice and column slice."""
        return slice(self.top, self.top + self.size), slice(self.left, self.left + self.size)


class PretextTask(StrictModel):
    """A set of transforms, each of which is one class to predict. The identity is always included.

    Lengths are in reference pixels: pixels of an image whose size is `REFERENCE_IMAGE_SIZE`.

    Attributes:
        angles: The rotation angles in degrees.
        directions: The number of translation directions.
        shift: The translation distance.
        zooms: The number of zoom levels.
        zoom_step: The length that each zoom level removes from every edge.
        crop: Whether the identity's window is the `full` image, or the `center` without a margin of `shift`.
        added: The number of transforms, besides the identity, that are mixed into the input images
            beforehand. Each is applied to an equal part of the batch.
    """

    angles: tuple[Angle, ...] = (90, 180, 270)
    directions: int = 8
    shift: int = 5
    zooms: int = 2
    zoom_step: int = 2
    crop: Crop = "center"
    added: int = 0

    @property
    def margin(self) -> int:
        """The length that the identity's window excludes at every edge, in reference pixels."""
        return self.shift if self.crop == "center" else 0

    @property
    def transform_count(self) -> int:
        """The number of transforms, including the identity."""
        return 1 + len(self.angles) + self.directions + self.zooms

    @property
    def total_area(self) -> float:
        """The total area of all transformed copies of an image, as a multiple of the image's area."""
        return self.transform_count * (1 - 2 * self.margin / REFERENCE_IMAGE_SIZE) ** 2

    def select_transformations(self, task_name: str) -> Self:
        """Returns a copy with only the named kinds of transformation.

        Translation always uses the center crop, because padding would reveal the direction.

        Args:
            task_name: One of `TASK_NAMES`, such as `rotation+scale`.
        """
        names = task_name.split("+")
        return self.model_copy(
            update={
                "angles": self.angles if "rotation" in names else (),
                "directions": self.directions if "translation" in names else 0,
                "zooms": self.zooms if "scale" in names else 0,
                "crop": "center" if "translation" in names else self.crop,
            }
        )

    def list_transform_params(self, image_size: int) -> list[TransformParams]:
        """Lists the transforms in class order: the identity, rotations, translations and zooms.

        Args:
            image_size: The images' edge length in pixels.

        Raises:
            UserError: If the smallest window is less than 2 pixels wide.
        """
        margin = convert_to_pixels(self.margin, image_size)
        zoom_step = convert_to_pixels(self.zoom_step, image_size)
        crop_size = image_size - 2 * margin
        if crop_size - 2 * zoom_step * self.zooms < 2:
            raise UserError(
                f"A margin of {margin} px and {self.zooms} zooms of {zoom_step} px leave nothing of a "
                f"{image_size} px image. Lower `vtss.zooms`, `vtss.zoom_step` or `vtss.shift`, "
                "or raise `image_size`."
            )
        insets = (zoom_step * level for level in range(1, self.zooms + 1))
        return [
            *(TransformParams(margin, margin, crop_size, angle // 90) for angle in (0, *self.angles)),
            *(
                TransformParams(margin * (1 + vertical), margin * (1 + horizontal), crop_size)
                for vertical, horizontal in SHIFT_DIRECTIONS[: self.directions]
            ),
            *(TransformParams(margin + inset, margin + inset, crop_size - 2 * inset) for inset in insets),
        ]


def get_pretext_task(method: str) -> PretextTask | None:
    """Returns a method's default task, or None if the method does not predict transformations.

    Args:
        method: The name of a pretraining method.
    """
    return PretextTask(crop="full").select_transformations(method) if method in TASK_NAMES else None


def convert_to_pixels(length: int, image_size: int) -> int:
    """Scales a length to an image's size. A nonzero length becomes at least 1 pixel.

    Args:
        length: The length in pixels of an image whose size is `REFERENCE_IMAGE_SIZE`.
        image_size: The image's edge length in pixels.
    """
    return max(1, round(length * image_size / REFERENCE_IMAGE_SIZE)) if length else 0
