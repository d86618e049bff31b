"""Adapts a method's default policy to a study's dataset and constraints."""

from viewsmith.augment.constraints import apply_constraints
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.config import TrialSettings
from viewsmith.data.prepared import PreparedData


def build_constrained_policy(method: str, data: PreparedData, settings: TrialSettings) -> Policy:
    """Builds the default policy that a study compares with.

    Args:
        method: A key of `registry.METHODS`.
        data: The dataset, which determines the image size, the channels and the normalization.
        settings: The config's constraints and its choice of SwAV's views.
    """
    policy = build_default_policy(method, data.real_size, settings.pretrain.swav_views)
    policy = apply_constraints(policy, settings.constraints.adapt_to_channels(data.channels))
    return policy.model_copy(update={"normalization": data.normalization})
