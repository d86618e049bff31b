# Increase this when a change makes the same source give a different prepared file.
PREPARATION_VERSION = 3
# Downloads run locally, because compute nodes may have no internet access.
MAY_DOWNLOAD = any(dataset.path is None for dataset in CONFIG.datasets)


wildcard_constraints:
    dataset=build_choice_pattern(dataset.name for dataset in CONFIG.datasets),


rule prepare_data:
    output:
        RESULTS / DATA_PATTERN,
    log:
        RESULTS / "logs/prepare_data/{dataset}.log",
    localrule: MAY_DOWNLOAD
    conda:
        "../envs/viewsmith.yaml"
    threads: count_decoding_threads
    resources:
        **build_cluster_resources(),
    params:
        dataset=lambda wildcards: CONFIG.get_dataset(wildcards.dataset).model_dump(mode="json"),
        # Snakemake does not detect a change inside a directory.
        source_fingerprint=lambda wildcards: SOURCES.fingerprints[wildcards.dataset],
        download_directory=CONFIG.download_folder,
        version=PREPARATION_VERSION,
    script:
        "../scripts/prepare_data.py"


if REDUCED_DATA_SETTINGS:

    rule reduce_data:
        input:
            RESULTS / DATA_PATTERN,
        output:
            RESULTS / "reduced/{dataset}.h5",
        log:
            RESULTS / "logs/reduce_data/{dataset}.log",
        conda:
            "../envs/viewsmith.yaml"
        resources:
            **build_cluster_resources(),
        params:
            dataset=lambda wildcards: CONFIG.get_dataset(wildcards.dataset).model_dump(mode="json"),
            reduced=REDUCED_DATA_SETTINGS,
        script:
            "../scripts/reduce_data.py"
