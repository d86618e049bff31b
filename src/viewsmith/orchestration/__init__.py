"""What the Snakemake rules and scripts share: outputs, job logs, run ownership and cluster resources."""
