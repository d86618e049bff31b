"""Declares the tables and figures of the policy search that belong to no single stage."""

from functools import partial

from viewsmith.core.catalog import list_operators
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.policy_search import paths

ANALYSIS = "viewsmith.experiments.policy_search.analysis"
FIGURES = "viewsmith.experiments.policy_search.figures"
TABLES = "viewsmith.experiments.policy_search.tables"

_SummaryTable = partial(
    Table,
    function=f"{ANALYSIS}.summaries:summarize_searches",
    inputs=("generations", "baselines"),
    rule="summarize_searches",
)
_ShapTable = partial(
    Table,
    function=f"{ANALYSIS}.explanations:compute_shap_values",
    inputs=("evaluations",),
    get_arguments=lambda study: (study.config.search.objective_column,),
    rule="compute_shap_values",
)
_OperatorTable = partial(
    Table,
    inputs=("evaluations",),
    get_arguments=lambda study: (list_operators(study.config.search.space),),
)

OUTPUTS = (
    # The confirmation.
    Table(
        "t_tests",
        caption="The champion against each other arm. A true gain as large as the detectable one has an "
        "unadjusted p below 0.05 four times in five.",
        function=f"{TABLES}:tabulate_t_tests",
        inputs=(paths.CONFIRMATION_HITS, paths.CHAMPION_TEST),
        get_arguments=lambda study: (study.cells, study.is_labeled),
        category="Verdict",
        hidden_columns=("p",),
    ),
    Table(
        "champion_history",
        caption="Every champion tested on this split, with its gain over the default and its unadjusted p.",
        function=f"{TABLES}:tabulate_champion_history",
        inputs=(paths.CHAMPION_TEST,),
        rule="tabulate_champion_history",
    ),
    Figure(
        "gains",
        caption="The champion's gain, with its 95% interval.",
        function=f"{FIGURES}.champions:plot_gains",
        inputs=("t_tests",),
    ),
    # The searches.
    _SummaryTable("best_by_generation", has_latex=False),
    _SummaryTable(
        "best_accuracy", caption="The baselines and each strategy's best fitness, averaged over seeds."
    ),
    _SummaryTable(
        "best_policies",
        caption="The policy with the highest single score. The champion is chosen on fresh seeds, and may "
        "differ.",
    ),
    _SummaryTable(
        "improvement",
        caption="The best fitness of the last generation minus that of the first, over all seeds and over "
        "the first three.",
    ),
    _SummaryTable(
        "improvement_by_method", caption="The improvement, averaged over datasets and batch sizes."
    ),
    _SummaryTable("seed_counts", caption="The number of searches."),
    _SummaryTable("published_t_tests"),
    Table(
        "best_so_far",
        function=f"{ANALYSIS}.summaries:compute_best_so_far",
        inputs=("evaluations",),
        rule="summarize_searches",
        has_latex=False,
    ),
    Table(
        "trade_offs",
        function=f"{ANALYSIS}.summaries:compute_trade_offs",
        inputs=("evaluations",),
        is_enabled=lambda study: "nsga2" in study.config.search.strategies,
        rule="summarize_searches",
        has_latex=False,
    ),
    Figure(
        "best_so_far",
        caption="The best full training so far, against all the images that the search has seen: each seed "
        "(thin) and their mean.",
        function=f"{FIGURES}.searches:plot_best_so_far",
        inputs=("best_so_far", "baselines"),
        get_metric_name=lambda study: study.metric,
    ),
    Figure(
        "best_by_generation",
        caption="The best fitness in each generation of {variant}: each seed (thin) and their mean.",
        function=f"{FIGURES}.searches:plot_best_by_generation",
        inputs=("best_by_generation",),
        list_variants=lambda study: study.config.search.strategies,
        get_metric_name=lambda study: study.metric,
    ),
    Figure(
        "final_fitness",
        caption="The last generation's best in each search, beside the default on the same seeds. Bars are "
        "means.",
        function=f"{FIGURES}.searches:plot_final_fitness",
        inputs=("best_by_generation", "baselines"),
        get_metric_name=lambda study: study.metric,
    ),
    Figure(
        "trade_offs",
        caption="NSGA-II's policies. A policy is on the front if no other policy of its search has both a "
        "higher fitness and a lower strength. An operator at its highest intensity has a strength of about "
        "1.",
        function=f"{FIGURES}.searches:plot_trade_offs",
        inputs=("trade_offs",),
        get_metric_name=lambda study: study.metric,
    ),
    # The operators.
    _OperatorTable("sensitivity", function=f"{ANALYSIS}.operator_effects:compute_sensitivity"),
    _OperatorTable("importance", function=f"{ANALYSIS}.operator_effects:compute_importance"),
    _ShapTable(
        "shap_models",
        caption="How well each model predicts policies that it has not seen. SHAP values are shown from an "
        "R² of 0.2, with at least 20 policies.",
    ),
    _ShapTable("shap", has_latex=False),
    Figure(
        "shap",
        caption="SHAP values of a model of all evaluations, one dot per policy. They describe the model, "
        "and the policies that the search happened to try.",
        function=f"{FIGURES}.explanations:plot_shap_values",
        inputs=("shap",),
    ),
    Figure(
        "sensitivity",
        caption="How far the fitness moves when an operator is swapped out. A bar matters only if it is "
        "well above its noise floor. An operator is not measured if no two policies differed in just that "
        "operator.",
        function=f"{FIGURES}.searches:plot_operator_values",
        inputs=("sensitivity",),
        get_arguments=lambda study: ("sensitivity", "sensitivity (points)"),
    ),
    Figure(
        "importance",
        caption="How often each operator occurs in the best policies. An operator is not measured if no "
        "fully trained policy contained it.",
        function=f"{FIGURES}.searches:plot_operator_values",
        inputs=("importance",),
        get_arguments=lambda study: ("count", "count among the best policies"),
    ),
    Figure(
        "operator_overview",
        caption="Sensitivity and importance, averaged over the cells that measured the operator.",
        function=f"{FIGURES}.searches:plot_operator_overview",
        inputs=("sensitivity", "importance"),
    ),
    # The losses.
    Table(
        "loss_curves",
        parts=(paths.PRETRAINING_LOSSES, paths.DOWNSTREAM_LOSSES),
        has_latex=False,
    ),
    Figure(
        "pretraining_loss",
        caption="The pretraining loss in confirmation, averaged over seeds. A lower loss means easier "
        "views, not better features.",
        function=f"{FIGURES}.champions:plot_pretraining_loss",
        inputs=("loss_curves",),
    ),
    Figure(
        "downstream_loss",
        caption="The training loss while each champion's network is fine-tuned.",
        function=f"{FIGURES}.champions:plot_downstream_loss",
        inputs=("loss_curves",),
        is_enabled=lambda study: study.is_labeled,
    ),
)
