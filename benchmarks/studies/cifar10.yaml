# Pass this file after config/quick.yaml.
name: cifar10
datasets:
  - {name: cifar10, path: data/cifar10-jpeg, max_train_images: 15000}
