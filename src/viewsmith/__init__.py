"""Searches augmentation policies for self-supervised learning, and tests whether the gain is real."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viewsmith.augment.policy import load_policy

__all__ = ["load_policy"]


def __getattr__(name: str) -> Any:
    # The import is lazy, so that `viewsmith --help` starts quickly.
    if name != "load_policy":
        raise AttributeError(f"module 'viewsmith' has no attribute {name!r}")
    from viewsmith.augment.policy import load_policy

    return load_policy
