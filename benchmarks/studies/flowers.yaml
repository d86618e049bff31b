# Pass this file after config/quick.yaml. The val/ directory is the test split.
name: flowers
datasets:
  - {name: flowers, path: data/flowers-160}
