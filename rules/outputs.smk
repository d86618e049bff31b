# Generates the rules of the study's tables and figures. See viewsmith.experiments.outputs.
LATEX_PATHS = resolve_paths(f"latex/{name}.tex" for name in OUTPUTS.latex_tables)


rule collect_table:
    input:
        lambda wildcards: resolve_paths(OUTPUTS.table_parts[wildcards.table]),
    output:
        RESULTS / "tables/{table}.csv",
    log:
        RESULTS / "logs/collect_table/{table}.log",
    wildcard_constraints:
        table=build_choice_pattern(OUTPUTS.table_parts),
    localrule: True
    conda:
        "../envs/viewsmith.yaml"
    script:
        "../scripts/collect_table.py"


for rule_name, calls in (*OUTPUTS.table_calls.items(), *OUTPUTS.figure_calls.items()):
    output_paths = resolve_paths(call.path for call in calls)

    rule:
        name:
            rule_name
        input:
            list_call_inputs(calls),
        output:
            [mark_for_report(call.path, OUTPUTS.categories.get(call.path)) for call in calls],
            [path.with_suffix(".pdf") for path in output_paths if path.suffix == ".png"],
        log:
            RESULTS / f"logs/{rule_name}.log",
        localrule: True
        conda:
            "../envs/viewsmith.yaml"
        params:
            calls=calls,
        script:
            "../scripts/write_outputs.py"


rule typeset_tables:
    input:
        resolve_paths(map(get_table_path, OUTPUTS.latex_tables)),
    output:
        LATEX_PATHS,
    log:
        RESULTS / "logs/typeset_tables.log",
    localrule: True
    conda:
        "../envs/viewsmith.yaml"
    script:
        "../scripts/typeset_tables.py"
