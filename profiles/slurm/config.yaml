# Submits jobs to SLURM. Set the account, partitions and limits under `cluster` in the study's config.
#     snakemake --profile profiles/slurm
executor: slurm
jobs: 128
local-cores: 2
# A job that was canceled, or that exceeded its time or memory limit, resumes from its checkpoints.
retries: 10
keep-going: true
latency-wait: 60
# Unlike sacct, squeue does not need SLURM's accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
