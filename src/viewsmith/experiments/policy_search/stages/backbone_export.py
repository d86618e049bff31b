"""Exports the backbone that the recommended policy pretrained longest, as a PyTorch state dict."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.policy import Policy, load_policy
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.history import read_tests
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds, shift_seed
from viewsmith.experiments.policy_search.stages.confirmation import ConfirmationStage
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    from viewsmith.core.storage import Array
    from viewsmith.experiments.context import StageContext


class BackboneExportStage(Stage):
    """Exports a kept backbone for each cell. It trains only if that backbone's file is missing."""

    name = "export_backbone"
    label = None
    input_files: ClassVar = {
        "policy": paths.RECOMMENDED_POLICY,
        "verdicts": paths.VERDICTS,
        "test": paths.CHAMPION_TEST,
    }
    output_files: ClassVar = {"backbone": "backbones/{cell}.pt"}

    def get_params(self, cell: Cell) -> NamedValues:
        epochs = max(self.config.retrain.epochs, default=None)
        return {
            "seed": list_fresh_seeds(self.config, "retrain" if epochs else "confirm")[0],
            "epochs": epochs,
        }

    def estimate_cost(self, cell: Cell) -> None:
        return None

    def estimate_worst_case(self, cell: Cell) -> JobEstimate:
        return ConfirmationStage(self.study).estimate_cost(cell)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        import torch

        from viewsmith.core.storage import read_table
        from viewsmith.models.backbones import convert_to_exported_weights

        (test,) = read_tests([inputs["test"]])
        recommendation = read_table(inputs["verdicts"]).set_index(CELL_COLUMNS).loc[cell, "recommendation"]
        # The comparison with no pretraining is no evidence against a longer retraining.
        is_longer = (params["epochs"] or 0) * context.factory.data.sizes["train"] > test.images_seen
        if recommendation == "no_pretraining" and not is_longer:
            weights = load_pretrained_backbone(context, cell, None, test.seeds[0], None)
        else:
            policy, seed = load_policy(inputs["policy"]), shift_seed(params["seed"], test.attempt)
            weights = load_pretrained_backbone(context, cell, policy, seed, params["epochs"])
        torch.save(convert_to_exported_weights(context.factory.backbone, weights), buffer := io.BytesIO())
        return {"backbone": buffer.getvalue()}


def load_pretrained_backbone(
    context: StageContext, cell: Cell, policy: Policy | None, seed: int, epochs: int | None
) -> dict[str, Array]:
    """Loads a backbone that an earlier stage has kept, and trains it again if its file is missing.

    Args:
        context: The context with the full settings.
        cell: The cell.
        policy: The pretraining policy, or None for the initial weights.
        seed: The trial's seed.
        epochs: The length of a retraining, or None for the backbone of the confirmation.

    Returns:
        The backbone's state dict.
    """
    factory = context.factory
    scoring = factory.build_held_out_scoring(0) if epochs else factory.confirmation_scoring
    trial = factory.build_trial(cell, policy, seed, scoring, epochs)
    return context.runner.load_weights(trial.model_copy(update={"keep": "backbone"}))
