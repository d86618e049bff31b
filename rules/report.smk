rule record_config:
    output:
        RESULTS / "config.yaml",
    log:
        RESULTS / "logs/record_config.log",
    localrule: True
    conda:
        "../envs/viewsmith.yaml"
    params:
        config=CONFIG.model_dump(mode="json"),
        # The report depends on this output, so the verdict is rewritten whenever `status` calls it outdated.
        study=STUDY_DIGEST,
    script:
        "../scripts/record_config.py"


rule record_provenance:
    input:
        resolve_pattern(DATA_PATTERN),
    output:
        RESULTS / "provenance.json",
    log:
        RESULTS / "logs/record_provenance.log",
    conda:
        "../envs/viewsmith.yaml"
    threads: CONFIG.threads_per_trial
    resources:
        **build_cluster_resources(gpu=GPUS_PER_JOB),
    params:
        settings=TRIAL_SETTINGS,
        version=CODE_VERSION,
    script:
        "../scripts/record_provenance.py"


rule build_report:
    input:
        tables=resolve_paths(OUTPUTS.report_table_paths),
        figures=resolve_paths(OUTPUTS.figure_paths),
        section_inputs=resolve_paths(OUTPUTS.section_input_paths),
        config=RESULTS / "config.yaml",
        provenance=RESULTS / "provenance.json",
    output:
        page=mark_for_report("report.html", "Verdict"),
        verdict=mark_for_report("verdict.txt", "Verdict"),
    log:
        RESULTS / "logs/build_report.log",
    localrule: True
    conda:
        "../envs/viewsmith.yaml"
    script:
        "../scripts/build_report.py"
