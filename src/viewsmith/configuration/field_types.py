"""Field types that several config sections use."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from viewsmith.core.errors import format_suggestion
from viewsmith.core.registry import BACKBONES, is_built_in_backbone


def _validate_file_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # macOS stores é as two code points
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError(f'"{name}" becomes a file name, so use up to 80 letters, digits, "_", "-" and "."')
    return name


def _validate_backbone_name(name: str) -> str:
    if not is_built_in_backbone(name) and not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        raise ValueError(
            f'"{name}" is unknown {format_suggestion(name, BACKBONES)}. '
            "Name a custom backbone as `module:function`."
        )
    return name


BackboneName = Annotated[str, AfterValidator(_validate_backbone_name)]
Name = Annotated[str, AfterValidator(_validate_file_name)]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]
ImageSize = Annotated[int, Field(ge=16, le=512)]
