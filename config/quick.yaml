# Runs a search, its verdict and its explanations at a size for a laptop. Replace `datasets` below, or
# override it in a second file:
#     snakemake --cores all --configfile config/quick.yaml mine.yaml
name: quick
datasets:
  - {name: sample}
methods: [nnclr]
batch_sizes: [128]
seeds: [0]
backbone: tiny
pretrain: {images: 200000}
finetune: {epochs: 1}
fitness: {split: validation, cross_validate_below: 10000}
search:
  strategies: [evolve]
  budget: {trials: 28}
  reduced: {max_train_images: 15000}
select: {top: 2, seeds: 2}
confirm: {seeds: 5}
explain: {knockout_seeds: 3, knockout_length: 0.2, retests: 12}
retrain: {epochs: []}
landscape: {steps: 0}
