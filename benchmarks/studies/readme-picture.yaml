# The study whose report the README shows. Merge it after config/demo.yaml.
name: fashion
datasets:
  - {name: sample, image_size: 28, max_train_images: 1500}
seeds: [0]
pretrain: {epochs: 13}
search: {budget: {trials: 6}}
select: {top: 1, seeds: 1}
explain: {knockout_seeds: 0, retests: 0}
retrain: {epochs: []}
landscape: {steps: 0}
