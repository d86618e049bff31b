"""The config model. docs/options.md is generated from its defaults and attribute docstrings."""

import pkgutil
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, create_model, field_validator, model_validator

from viewsmith.configuration.cluster import ClusterConfig
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.field_types import BackboneName, Name, Seed
from viewsmith.configuration.fitness import FitnessConfig
from viewsmith.configuration.search import SearchConfig
from viewsmith.configuration.stages import (
    ConfirmConfig,
    ExplainConfig,
    Landscape,
    RetrainConfig,
    SelectConfig,
)
from viewsmith.configuration.training import FinetuneConfig, PretrainConfig
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.registry import EXPERIMENTS, JOINT_STRATEGIES, METHODS
from viewsmith.core.validation import (
    MAX_COUNT,
    MAX_SEED_COUNT,
    StrictModel,
    build_choice_validator,
    validate_unique_and_nonempty,
)

Section = TypeVar("Section", bound=StrictModel)


class TrialSettings(StrictModel):
    """The part of a config that every trial depends on."""

    backbone: BackboneName = "thesis"
    """The network to pretrain: `tiny`, `thesis`, `resnet18`, `resnet50`, `vtss`, `vtss-<width>`, `arlidge`,
    or your own as `module:function`.
    """
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses a CUDA GPU if there is one, and otherwise the CPU with a notice. `cuda` fails without a
    GPU.
    """
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` selects bfloat16 if the hardware of the study's first job supports it. Losses are always
    computed in float32.
    """
    threads_per_trial: int = Field(default=1, ge=1, le=4096)
    """The number of CPU threads of one trial. `--cores` then determines how many trials run at once. If this
    key is left out, `evaluate` uses all cores.
    """
    pretrain: PretrainConfig = PretrainConfig()
    finetune: FinetuneConfig = FinetuneConfig()
    fitness: FitnessConfig = FitnessConfig()
    constraints: Constraints = Constraints()


class _StudySettings(TrialSettings):
    """The keys that precede the experiments' own sections in config.yaml."""

    # Only Config is ever validated.
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    name: Name = "default"
    """The name of the study. Its outputs are written to `results/<name>/`."""
    datasets: tuple[DatasetConfig, ...]
    """The datasets, with one entry per set of images."""
    studies: tuple[Annotated[str, build_choice_validator(EXPERIMENTS)], ...] = ("search",)
    """The experiments to run: the policy `search`, and the [companion studies](companions.md) `vtss` and
    `optimizers`.
    """
    download_folder: str = "data/downloads"
    """The directory in which the archives of built-in datasets are looked up and saved."""
    methods: tuple[Annotated[str, build_choice_validator(METHODS)], ...] = (
        "byol",
        "simsiam",
        "nnclr",
        "swav",
    )
    """The pretraining methods. Beside the defaults there are `simclr` and the prediction tasks `rotation`,
    `translation` and `scale`, which can be joined by `+` in that order.
    """
    batch_sizes: tuple[Annotated[int, Field(ge=2, le=MAX_COUNT)], ...] = (32, 256)
    """The batch sizes of pretraining. Each one is searched with each dataset and method."""
    seeds: tuple[Seed, ...] = Field(default=(0, 1, 2), max_length=MAX_SEED_COUNT)
    """Each seed gets one search, and one run of each companion study."""
    search: SearchConfig = SearchConfig()
    select: SelectConfig = SelectConfig()
    confirm: ConfirmConfig = ConfirmConfig()
    explain: ExplainConfig = ExplainConfig()
    retrain: RetrainConfig = RetrainConfig()
    landscape: Landscape = Landscape()


def _load_experiment_sections() -> dict[str, Any]:
    """Returns a field for `SETTINGS` in the settings.py of each experiment's package that has one."""
    fields = {}
    for name, declaration_path in EXPERIMENTS.items():
        package = declaration_path.partition(":")[0].rpartition(".")[0]
        if package and find_spec(f"{package}.settings"):
            section_class = pkgutil.resolve_name(f"{package}.settings:SETTINGS")
            fields[name] = section_class, section_class()
    return fields


if TYPE_CHECKING:
    _ExperimentSettings = _StudySettings
else:
    _ExperimentSettings = create_model(
        "_ExperimentSettings", __base__=_StudySettings, **_load_experiment_sections()
    )


class Config(_ExperimentSettings):
    """All settings of a study, including a section for each experiment that declares one."""

    model_config = ConfigDict(defer_build=False)

    cluster: ClusterConfig = ClusterConfig()

    @field_validator("studies", "methods", "batch_sizes", "seeds")
    @classmethod
    def _validate_entries(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return validate_unique_and_nonempty(values)

    @field_validator("datasets")
    @classmethod
    def _validate_dataset_names(cls, datasets: tuple[DatasetConfig, ...]) -> tuple[DatasetConfig, ...]:
        validate_unique_and_nonempty(tuple(dataset.name for dataset in datasets))
        names_by_casefold: dict[str, str] = {}
        for dataset in datasets:
            other_name = names_by_casefold.setdefault(dataset.name.casefold(), dataset.name)
            if other_name != dataset.name:
                raise ValueError(
                    f'"{other_name}" and "{dataset.name}" differ only in case, so on macOS and Windows their '
                    "outputs would overwrite each other. Rename one."
                )
        return datasets

    @model_validator(mode="after")
    def _validate_joint_population(self) -> Self:
        if JOINT_STRATEGIES & set(self.search.strategies) and self.search.population <= len(self.methods):
            raise ValueError(
                f"search.population is {self.search.population}, but a joint search needs a member for "
                f"each of the {len(self.methods)} methods and one for offspring"
            )
        return self

    @model_validator(mode="after")
    def _validate_search_space(self) -> Self:
        self.search.validate_search_space(self.constraints)
        return self

    @model_validator(mode="after")
    def _validate_two_sided_ranges(self) -> Self:
        for name, (_, high) in self.constraints.ranges.items():
            spec = OPERATORS[name]
            if spec.draw == "two_sided" and self.search.sampling == "random" and high <= spec.neutral:
                raise ValueError(
                    f"constraints.ranges: views draw {name} on both sides of {spec.neutral}, so its range "
                    f"must reach above {spec.neutral}. For one side only, set `search.sampling: fixed`."
                )
        return self

    def get_dataset(self, name: str) -> DatasetConfig:
        """Returns an entry of `datasets`.

        Args:
            name: The dataset's name.
        """
        return next(dataset for dataset in self.datasets if dataset.name == name)

    def get_section(self, section_class: type[Section]) -> Section:
        """Returns an experiment's own section, with its static type.

        Args:
            section_class: The `SETTINGS` class of the experiment.
        """
        return next(value for _, value in self if isinstance(value, section_class))

    def adapt_to_labels(self, has_labels: bool) -> Self:
        """Returns a copy in which `fitness.metric: auto` avoids a metric that a method is trained on.

        Args:
            has_labels: Whether the datasets have labels.
        """
        return self.model_copy(update={"fitness": self.fitness.adapt_to_methods(self.methods, has_labels)})

    def dump_trial_settings(self) -> dict[str, Any]:
        """Returns the keys of TrialSettings, in JSON form."""
        return self.model_dump(mode="json", include=set(TrialSettings.model_fields))

    def dump_search_settings(self) -> dict[str, Any]:
        """Returns the keys of TrialSettings, in JSON form, with the overrides of `search.reduced`."""
        settings, reduced = self.dump_trial_settings(), self.search.reduced
        if reduced.images:
            settings["pretrain"] |= {"epochs": None, "images": reduced.images}
        return settings | {"backbone": reduced.backbone or self.backbone}

    def dump_reduced_data_settings(self) -> dict[str, int]:
        """Returns the keys of `search.reduced` that give the search its own data, if any is set."""
        return self.search.reduced.model_dump(include={"image_size", "max_train_images"}, exclude_none=True)
