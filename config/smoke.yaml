# The smallest config that executes every rule of a policy search. It is for tests, and its scores are not
# meaningful.
name: smoke
datasets:
  - {name: sample, image_size: 16, max_train_images: 200}
methods: [nnclr]
batch_sizes: [32]
seeds: [0, 1]
backbone: tiny
device: cpu
threads_per_trial: 1
pretrain: {epochs: 1}
finetune: {epochs: 1}
fitness: {split: validation}
search:
  strategies: [evolve]
  population: 4
  generations: 2
  reduced: {max_train_images: 160}
select: {top: 1, seeds: 1}
confirm: {seeds: 2}
explain: {knockout_seeds: 2, knockout_length: 0.5, retests: 4}
retrain: {epochs: [1, 2], finetune_epochs: [1], seeds: 2}
landscape: {steps: 3, images: 64}
