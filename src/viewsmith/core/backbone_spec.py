"""The value that identifies a trial's backbone."""

from typing import Self

from pydantic import ConfigDict, Field

from viewsmith.core.frozen_model import FrozenModel
from viewsmith.core.registry import compute_code_fingerprint


class BackboneSpec(FrozenModel):
    """Everything about a backbone that affects a trial's outcome.

    A serialized trial holds these fields at its top level, under their aliases.

    Attributes:
        name: A key of `registry.BACKBONES`, `vtss-<width>`, or `module:function` for a custom backbone.
        code_fingerprint: A hash of the module that defines a custom backbone. Empty for a built-in one.
    """

    model_config = ConfigDict(populate_by_name=True)

    name: str = Field(validation_alias="backbone", serialization_alias="backbone")
    code_fingerprint: str = Field(
        default="", validation_alias="backbone_code", serialization_alias="backbone_code"
    )

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Creates the spec of a backbone as its code is now.

        Args:
            name: The config's `backbone` value.

        Raises:
            UserError: If the module of a custom backbone cannot be found.
        """
        return cls(name=name, code_fingerprint=compute_code_fingerprint(name))
