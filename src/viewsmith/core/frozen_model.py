"""The base class of the immutable values that describe trials and outcomes."""

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable, hashable pydantic model whose `bytes` fields are Base64 text in JSON."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")
