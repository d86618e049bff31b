"""Computes the hash that identifies a trial in journals, checkpoints and artifacts."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

# For each path within a serialized trial, the values at which the key leaves a field out. A list's items
# share the list's path, and an object is compared after its own fields have been left out.
#
# This table is part of the storage format, and is independent of the models' defaults on purpose: a changed
# default must not give a different training an existing key. Never change or remove an entry. A field without
# an entry is always hashed. To add a field and keep the stored keys valid, list the value at which it
# reproduces the behavior without the field.
OMITTED_VALUES: Mapping[str, tuple[Any, ...]] = {
    "backbone_code": ("",),
    "pretraining.learning_rate": (None,),
    "pretraining.rate_factor": (1,),
    "pretraining.stop": (None,),
    "pretraining.subset": ({},),
    "pretraining.subset.classes": (None,),
    "pretraining.subset.per_class": (None,),
    "pretraining.task": (None,),
    "pretraining.task.angles": ([90, 180, 270],),
    "pretraining.task.directions": (8,),
    "pretraining.task.shift": (5,),
    "pretraining.task.zooms": (2,),
    "pretraining.task.zoom_step": (2,),
    "pretraining.task.crop": ("center",),
    "pretraining.task.added": (0,),
    "pretraining.policy.format": (1,),
    "pretraining.policy.sampling": ("random",),
    "pretraining.policy.operators.probability": (1,),
    "pretraining.policy.operators.coin": (None,),
    "pretraining.policy.operators.sampling": (None,),
    "pretraining.policy.views": ([],),
    "pretraining.policy.views.count": (2,),
    "pretraining.policy.views.size": (1,),
    "pretraining.policy.views.area": ([1, 1],),
    "pretraining.policy.normalization": ({},),
    "pretraining.policy.normalization.mean": ([0.485, 0.456, 0.406],),
    "pretraining.policy.normalization.std": ([0.229, 0.224, 0.225],),
    "pretraining.policy.normalization.low": (None,),
    "pretraining.policy.normalization.high": (None,),
    # The scorings of these three evaluators differ in other fields that are always hashed.
    "scoring.evaluator": ("metric", "supervised", "last_layer"),
    "scoring.finetune_epochs": (0,),
    "scoring.keep_hits": (False,),
    "scoring.balanced": (False,),
    "scoring.supervision.rate_factor": (1,),
    "scoring.supervision.padding": (0,),
    "scoring.supervision.margin": (0,),
    "scoring.supervision.subset": ({},),
    "scoring.supervision.subset.classes": (None,),
    "scoring.supervision.subset.per_class": (None,),
    "scoring.last_layer": (None,),
    "scoring.last_layer.batch_size": (None,),
    "scoring.last_layer.step_range": (None,),
}


def compute_key(fields: dict[str, Any]) -> str:
    """Hashes a serialized trial without the values in OMITTED_VALUES.

    Args:
        fields: The trial's fields, or some of them, as JSON values.

    Returns:
        32 hexadecimal digits.
    """
    canonical_json = json.dumps(_remove_omitted_values(fields, ""), sort_keys=True)
    return hashlib.sha256(canonical_json.encode()).hexdigest()[:32]


def _remove_omitted_values(value: Any, path_prefix: str) -> Any:
    if isinstance(value, list):
        return [_remove_omitted_values(item, path_prefix) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: remainder
        for name, field in value.items()
        if (remainder := _remove_omitted_values(field, f"{path_prefix}{name}."))
        not in OMITTED_VALUES.get(path_prefix + name, ())
    }
