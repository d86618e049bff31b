# Generates the rules of the enabled stages. See viewsmith.experiments.stage.

for stage in STUDY.training_stages:
    stage_rule = StageRule(stage)

    rule:
        name:
            stage.name
        input:
            unpack(stage_rule.get_inputs),
        output:
            **{name: RESULTS / pattern for name, pattern in stage.get_output_files().items()},
        log:
            RESULTS / stage_rule.log,
        wildcard_constraints:
            **stage_rule.constraints,
        conda:
            "../envs/viewsmith.yaml"
        threads: stage_rule.allocation.cores
        resources:
            **build_cluster_resources(gpu=stage_rule.allocation.gpus),
        params:
            function=get_import_path(stage.run_job),
            settings=SEARCH_SETTINGS if stage.is_reduced else TRIAL_SETTINGS,
            version=CODE_VERSION,
            unit=stage_rule.get_unit,
            stage=stage_rule.get_params,
        script:
            "../scripts/run_stage.py"


for stage in STUDY.local_stages:

    rule:
        name:
            stage.name
        input:
            **{name: resolve_pattern(pattern) for name, pattern in stage.get_input_files().items()},
        output:
            **{name: resolve_pattern(pattern) for name, pattern in stage.get_output_files().items()},
        log:
            RESULTS / f"logs/{stage.name}.log",
        localrule: True
        conda:
            "../envs/viewsmith.yaml"
        params:
            function=get_import_path(stage.run_job),
            stage=stage.get_params(),
        script:
            "../scripts/run_local_stage.py"
