# Runs every stage on the embedded Fashion-MNIST sample, in a few minutes on two cores.
#     make demo
# The trainings are far too short to choose a policy.
name: demo
datasets:
  - {name: sample, image_size: 16, max_train_images: 1500}
methods: [nnclr]
batch_sizes: [64]
seeds: [0, 1]
backbone: tiny
device: auto
threads_per_trial: 1
pretrain: {epochs: 3}
finetune: {epochs: 2}
fitness: {split: validation}
search: {strategies: [evolve], space: extended, population: 9, generations: 1}
select: {top: 1, seeds: 2}
confirm: {seeds: 5}
explain: {knockout_seeds: 2, knockout_length: 0.5, retests: 8}
retrain: {epochs: [1, 5], finetune_epochs: [1], seeds: 2}
landscape: {steps: 11, images: 256}
