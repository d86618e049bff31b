"""The registries of the components that a config or a trial can name.

Every entry is an import path, `module:attribute`, so that validating a config imports no torch.
"""

import hashlib
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from viewsmith.core.errors import UserError
from viewsmith.core.pretext_tasks import TASK_NAMES

METHODS = {
    "byol": "viewsmith.methods.byol:BYOL",
    "simsiam": "viewsmith.methods.simsiam:SimSiam",
    "nnclr": "viewsmith.methods.nnclr:NNCLR",
    "swav": "viewsmith.methods.swav:SwAV",
    "simclr": "viewsmith.methods.simclr:SimCLR",
} | dict.fromkeys(TASK_NAMES, "viewsmith.methods.prediction:TransformationPrediction")

BACKBONES = {
    "tiny": "viewsmith.models.tiny:build_tiny_backbone",
    "thesis": "viewsmith.models.thesis:build_thesis_backbone",
    "resnet18": "viewsmith.models.resnet:build_resnet18_backbone",
    "resnet50": "viewsmith.models.resnet:build_resnet50_backbone",
    "vtss": "viewsmith.models.vtss:build_vtss_backbone",
    "arlidge": "viewsmith.models.arlidge:build_arlidge_backbone",
}

METRICS = {
    "linear": "viewsmith.metrics.linear:METRIC",
    "linear_cv": "viewsmith.metrics.linear_cv:METRIC",
    "knn": "viewsmith.metrics.knn:METRIC",
    "finetune": "viewsmith.metrics.finetune:METRIC",
    "rotation": "viewsmith.metrics.rotation:METRIC",
    "rank": "viewsmith.metrics.rank:METRIC",
}

EVALUATORS = {
    "metric": "viewsmith.training.evaluator:MetricEvaluator",
    "supervised": "viewsmith.experiments.supervised_evaluator:SupervisedEvaluator",
    "last_layer": "viewsmith.experiments.optimizers.evaluator:LastLayerEvaluator",
}

STRATEGIES = {
    "evolve": "viewsmith.search.strategies.evolution:EvolutionStrategy",
    "random": "viewsmith.search.strategies.random_search:RandomStrategy",
    "tpe": "viewsmith.search.strategies.tpe:TpeStrategy",
    "tpe_hyperband": "viewsmith.search.strategies.tpe:TpeHyperbandStrategy",
    "ga": "viewsmith.search.strategies.genetic:GeneticStrategy",
    "ga_joint": "viewsmith.search.strategies.genetic:JointGeneticStrategy",
    "caco": "viewsmith.search.strategies.continuous:AntColonyStrategy",
    "nsga2": "viewsmith.search.strategies.continuous:Nsga2Strategy",
}
# These strategies search all methods in one run. The others run once per method.
JOINT_STRATEGIES = {"ga_joint"}

EXPERIMENTS = {
    "search": "viewsmith.experiments.policy_search.experiment:EXPERIMENT",
    "vtss": "viewsmith.experiments.vtss.experiment:EXPERIMENT",
    "optimizers": "viewsmith.experiments.optimizers.experiment:EXPERIMENT",
}

DATASETS = {
    "cifar10": "viewsmith.data.built_in:load_cifar10",
    "svhn": "viewsmith.data.built_in:load_svhn",
    "fashion_mnist": "viewsmith.data.built_in:load_fashion_mnist",
    "sample": "viewsmith.data.built_in:load_sample",
}


def parse_backbone_name(backbone: str) -> tuple[str, dict[str, int]]:
    """Splits a backbone's name into its registry key and the keyword arguments of its builder.

    Args:
        backbone: The config's `backbone` value.

    Returns:
        `("vtss", {"width": 32})` for `vtss-32`. Any name without a width is returned with no arguments.
    """
    match = re.fullmatch(r"vtss-([1-9][0-9]{0,2})", backbone)
    return ("vtss", {"width": int(match[1])}) if match else (backbone, {})


def is_built_in_backbone(backbone: str) -> bool:
    """Returns whether a name refers to an entry of BACKBONES.

    Args:
        backbone: The config's `backbone` value.
    """
    return parse_backbone_name(backbone)[0] in BACKBONES


def allow_local_imports() -> None:
    """Appends the working directory to `sys.path`, so that a custom backbone's module can be imported."""
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)


def compute_code_fingerprint(backbone: str) -> str:
    """Hashes the module that defines a custom backbone, so that editing it invalidates stored results.

    Args:
        backbone: The config's `backbone` value.

    Returns:
        16 hexadecimal digits, or an empty string for a built-in backbone.

    Raises:
        UserError: If the module cannot be found.
    """
    if is_built_in_backbone(backbone):
        return ""
    allow_local_imports()
    module_name = backbone.partition(":")[0]
    try:
        module_spec = find_spec(module_name)
    except ModuleNotFoundError:
        module_spec = None
    if not (module_spec and module_spec.origin and module_spec.has_location):
        raise UserError(
            f"The backbone {backbone} needs the module {module_name}, "
            f"which is neither installed nor in {Path.cwd()}."
        )
    return hashlib.sha256(Path(module_spec.origin).read_bytes()).hexdigest()[:16]
