# Pass this file after config/quick.yaml. benchmarks/shuffled_labels.py writes the labels file.
name: shuffled
datasets:
  - {name: flowers, path: data/flowers-160, labels: data/flowers-shuffled.csv}
pretrain: {images: 20000}
