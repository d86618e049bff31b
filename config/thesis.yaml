# The protocol of Barrett (2023) as published. IT SEARCHES ON THE TEST SPLIT, so its search scores are biased
# upward. The verdict therefore uses the validation split, which the search has not used. See docs/thesis.md.
name: thesis
datasets:
  - {name: cifar10, near_duplicates: ignore}
  - {name: svhn, near_duplicates: ignore}
methods: [byol, simsiam, nnclr, swav]
batch_sizes: [32, 256]
seeds: [0, 1, 2]
backbone: thesis
device: cuda
pretrain: {epochs: 10, optimizer: thesis, swav_views: thesis}
finetune: {epochs: 10}
fitness: {metric: finetune, split: test, accuracy: plain}
search:
  strategies: [ga, ga_joint]
  objective: accuracy
  space: thesis
  sampling: fixed
  policy_length: 3
  population: 15
  generations: 10
  elites: 2
  joint_elites: overall
  roulette: raw
  repeats: keep
confirm: {seeds: 5}
retrain: {epochs: [50, 100, 1000], finetune_epochs: [10, 50], seeds: 3}
landscape: {steps: 50, images: 1000, span: 10}
