"""The pydantic base class and validators for values that users write by hand: configs and policies."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from viewsmith.core.errors import UserError, format_suggestion

# These bounds are far above any real study. They stop a typo before it builds a huge DAG or trial list.
MAX_SEED_COUNT = 1000
MAX_COUNT = 1_000_000
MAX_DATASET_IMAGE_COUNT = 100_000_000
MAX_SEEN_IMAGE_COUNT = 100_000_000_000

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
SeedCount = Annotated[int, Field(ge=1, le=MAX_SEED_COUNT)]
SeenImageCount = Annotated[int, Field(ge=1, le=MAX_SEEN_IMAGE_COUNT)]
Positive = Annotated[float, Field(gt=0)]

# These replace pydantic's messages, by error type.
_ERROR_MESSAGES = {
    "model_type": "needs keys and values",
    "int_parsing": "needs a number without a fraction or a unit",
    "int_from_float": "needs a number without a fraction or a unit",
    "float_parsing": "needs a number such as 0.5, without a unit",
    "tuple_type": "needs a list in square brackets",
}


class StrictModel(BaseModel):
    """A frozen model that rejects unknown keys, booleans and non-finite numbers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            fields = cls.model_fields
            errors = [
                f'unknown key "{key}" {format_suggestion(key, fields)}' for key in data if key not in fields
            ]
            if errors:
                raise ValueError("; ".join(errors))
        return data

    @field_validator("*", mode="before")
    @classmethod
    def _reject_booleans(cls, value: Any, info: ValidationInfo) -> Any:
        # pydantic would convert the booleans of JSON or Python to 1 and 0.
        is_dict_field = get_origin(cls.model_fields[str(info.field_name)].annotation) is dict
        items = list(value.values()) if is_dict_field and isinstance(value, dict) else value
        if any(isinstance(item, bool) for item in (items if isinstance(items, list) else [items])):
            raise ValueError(f"needs a number or a name, not true or false (got {value})")
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _convert_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        for number_type in (float, int):
            if _contains_type(annotation, number_type):
                return _parse_numbers(value, number_type)
        return value

    @classmethod
    def parse(cls, data: object, origin: str) -> Self:
        """Validates user input, and reports all of its errors at once.

        Args:
            data: Nested dicts and lists. Numbers may be given as text.
            origin: The subject of the error message, such as "The config".

        Raises:
            UserError: If `data` is invalid. The message has one line for each invalid key.
        """
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            lines = [f"{origin} is not valid:", *map(_format_error, error.errors())]
            raise UserError("\n  ".join(lines)) from None


class UniqueListsModel(StrictModel):
    """A model in which no list may contain an entry twice."""

    @field_validator("*")
    @classmethod
    def _validate_unique_entries(cls, value: Any) -> Any:
        if isinstance(value, tuple):
            validate_unique(value)
        return value


class ExclusiveKeysModel(StrictModel):
    """A model in which only one of some keys has a value.

    One config file may set only one of them. Across merged files, the key that was set last is kept.
    """

    exclusive_keys: ClassVar[tuple[str, ...]]

    @model_validator(mode="before")
    @classmethod
    def _keep_last_exclusive_key(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        set_keys = [key for key in data if key in cls.exclusive_keys and data[key] is not None]
        if not set_keys:
            return data
        return {**data, **dict.fromkeys(cls.exclusive_keys), set_keys[-1]: data[set_keys[-1]]}


class TrainingLength(ExclusiveKeysModel):
    """The length of a training, either in epochs or in images."""

    exclusive_keys = ("epochs", "images")

    epochs: Count | None = 10
    """The length of the training, in passes over the training images."""
    images: SeenImageCount | None = None
    """The length of the training in images seen, instead of `epochs`. The later config file decides."""

    @model_validator(mode="after")
    def _require_length(self) -> Self:
        if self.epochs is None and self.images is None:
            raise ValueError("needs `epochs` or `images`")
        return self

    def count_images(self, images_per_epoch: int) -> int:
        """Returns the number of images that the training sees.

        Args:
            images_per_epoch: The size of the training set.
        """
        return self.images or (self.epochs or 0) * images_per_epoch


def build_choice_validator(valid_names: Collection[str]) -> AfterValidator:
    """Builds a validator that accepts only known names, and suggests one for a misspelled name.

    Args:
        valid_names: The accepted names, such as a registry. Later additions are accepted too.
    """

    def validate_name(name: str) -> str:
        if name not in valid_names:
            raise ValueError(f'"{name}" is unknown {format_suggestion(name, valid_names)}')
        return name

    return AfterValidator(validate_name)


def validate_unique(items: Iterable[Hashable]) -> None:
    """Checks that no item occurs twice.

    Args:
        items: The items to check.

    Raises:
        ValueError: For the first repeated item.
    """
    seen_items = set()
    for item in items:
        if item in seen_items:
            raise ValueError(f"{item} is listed twice")
        seen_items.add(item)


def validate_unique_and_nonempty(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns a list of a config unchanged, if it has at least one entry and no repeated one.

    Args:
        items: The entries to check.

    Raises:
        ValueError: If `items` is empty or has a repeated entry.
    """
    if not items:
        raise ValueError("needs at least one entry")
    validate_unique(items)
    return items


def _contains_type(annotation: Any, expected_type: type) -> bool:
    # The arguments of a Literal are values, so their types are compared too.
    if expected_type in (annotation, type(annotation)):
        return True
    return any(_contains_type(argument, expected_type) for argument in get_args(annotation))


def _parse_numbers(value: Any, number_type: type) -> Any:
    """Converts decimal numbers in text form, also within containers. Other text is passed to pydantic."""
    if isinstance(value, list):
        return [_parse_numbers(item, number_type) for item in value]
    if isinstance(value, dict):
        return {key: _parse_numbers(item, number_type) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if number_type is int and re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", value):
        digits = re.sub("[.,]", "", value)
        raise ValueError(f"{value} is ambiguous. Write an integer without separators, such as {digits}.")
    for convert in (int, float):
        with suppress(ValueError):
            return convert(value)
    return value


def _format_error(error: Mapping[str, Any]) -> str:
    key_path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        message = "is missing"
    else:
        message = f"{_ERROR_MESSAGES.get(error['type'], error['msg'])} (got {error['input']!r:.60})"
    return f"{key_path.lstrip('.')}: {message}" if key_path else message
