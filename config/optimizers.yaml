# Compares ant colony optimization, a genetic algorithm and NSGA-II with Adam, at the scale of the paper by
# Arlidge, Roche and U. See docs/companions.md.
#     snakemake --cores 2 --configfile config/optimizers.yaml
name: optimizers
studies: [optimizers]
datasets:
  - {name: cifar10}
seeds: [0, 1, 2]
optimizers: {population: 64, nsga2_generations: 15, nsga2_bound: 0.5}
