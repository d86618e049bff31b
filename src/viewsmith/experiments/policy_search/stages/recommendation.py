"""Decides between the champion and the default recipe in each cell, and writes the policy to use."""

import math
from typing import ClassVar

from viewsmith.augment.policy import load_policy
from viewsmith.configuration.config import TrialSettings
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.history import read_current_tests_and_history
from viewsmith.experiments.stage import DATA_PATTERN, LocalStage, NamedValues


class RecommendationStage(LocalStage):
    """Runs `analysis.verdicts.decide_verdicts` on all cells, whose p-values are adjusted together."""

    name = "recommend_policies"
    input_files: ClassVar = {
        "data": DATA_PATTERN,
        "hits": paths.CONFIRMATION_HITS,
        "confirmation": paths.CONFIRMATION,
        "champions": paths.CHAMPION,
        "tests": paths.CHAMPION_TEST,
        "retraining": paths.RETRAINING,
        "retraining_hits": paths.RETRAINING_HITS,
    }
    output_files: ClassVar = {"verdicts": paths.VERDICTS, "policies": paths.RECOMMENDED_POLICY}
    outputs = (Table("verdicts"),)

    def get_params(self) -> NamedValues:
        return {"cells": self.study.cells, "settings": self.config.dump_trial_settings()}

    @staticmethod
    def run_job(inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.analysis.inputs import read_table_with_unit_scores, read_unit_scores
        from viewsmith.core.storage import read_tables
        from viewsmith.experiments.default_policies import build_constrained_policy
        from viewsmith.experiments.policy_search.analysis.comparisons import compute_retraining_gains
        from viewsmith.experiments.policy_search.analysis.repeated_tests import count_attempts
        from viewsmith.experiments.policy_search.analysis.verdicts import VerdictContext, decide_verdicts
        from viewsmith.experiments.stage_files import open_datasets

        cells, settings = params["cells"], TrialSettings(**params["settings"])
        datasets = open_datasets(inputs["data"])
        attempt_counts = count_attempts(*read_current_tests_and_history(inputs["tests"]))
        champions, default_policies, contexts = list(map(load_policy, inputs["champions"])), [], {}
        for cell, champion in zip(cells, champions, strict=True):
            default_policy = build_constrained_policy(cell.method, datasets[cell.dataset], settings)
            default_policies.append(default_policy)
            train_size = datasets[cell.dataset].sizes["train"]
            step_count = math.ceil(
                settings.pretrain.count_images(train_size) / min(cell.batch_size, train_size)
            )
            contexts[cell] = VerdictContext(champion == default_policy, step_count, attempt_counts[cell])
        retraining_gains = None
        if inputs["retraining"]:
            retraining = read_table_with_unit_scores(inputs["retraining"], inputs["retraining_hits"])
            retraining_gains = compute_retraining_gains(*retraining, attempt_counts)
        hits, confirmation = read_unit_scores(cells, inputs["hits"]), read_tables(inputs["confirmation"])
        verdicts = decide_verdicts(hits, confirmation, contexts, retraining_gains, settings.pretrain)
        choices = zip(verdicts["recommendation"], champions, default_policies, strict=True)
        policies = [champion if arm == "champion" else default for arm, champion, default in choices]
        return {"verdicts": verdicts, "policies": policies}
