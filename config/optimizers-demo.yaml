# Runs the study of config/optimizers.yaml on the embedded sample, in a minute or two on two cores.
#     snakemake --cores 2 --configfile config/optimizers-demo.yaml
name: optimizers-demo
studies: [optimizers]
datasets:
  - {name: sample}
seeds: [0, 1]
optimizers: {epochs: 5, generations: 2000}
