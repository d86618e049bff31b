# Pass this file after config/quick.yaml.
name: fashion_mnist
datasets:
  - {name: fashion_mnist, max_train_images: 15000}
