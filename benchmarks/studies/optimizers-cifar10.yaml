# Pass this file after config/optimizers.yaml.
name: optimizers-cifar10
datasets:
  - {name: cifar10, path: data/cifar10-jpeg}
