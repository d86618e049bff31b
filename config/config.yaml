# The thesis's full grid with viewsmith's default protocol. It runs thousands of trials and needs GPUs.
#     snakemake --cores 12 --resources gpu=2
# Snakemake reads this file only when no other config is given. docs/options.md describes every key.
name: full
datasets:
  - {name: cifar10}
  - {name: svhn}
methods: [byol, simsiam, nnclr, swav]
batch_sizes: [32, 256]
seeds: [0, 1, 2]
backbone: thesis
device: cuda
pretrain: {epochs: 10}
finetune: {epochs: 10}
fitness: {split: validation}
search: {strategies: [evolve], space: extended, budget: {trials: 50}}
confirm: {seeds: 5}
retrain: {epochs: [50, 100, 1000], finetune_epochs: [10, 50], seeds: 3}
landscape: {steps: 50, images: 1000}
