# viewsmith evolves augmentation policies for self-supervised learning, and says whether the gain is real.
# The stages, tables and figures are declared in src/viewsmith/experiments/, and their rules are generated.

from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/resources.smk"
include: "rules/staleness.smk"
include: "rules/hooks.smk"
include: "rules/data.smk"
include: "rules/stages.smk"
include: "rules/outputs.smk"
include: "rules/report.smk"


onstart:
    start_run()


onsuccess:
    finish_run()


onerror:
    fail_run()


rule all:
    default_target: True
    input:
        resolve_paths(["report.html", "verdict.txt", "config.yaml", "provenance.json"]),
        resolve_paths(OUTPUTS.final_paths),
        LATEX_PATHS,


GRAPH = track_outputs()
