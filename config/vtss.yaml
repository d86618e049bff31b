# Runs transformation prediction at the scale of the paper by Pal, Nallamothe and Savvides. It needs GPUs.
#     snakemake --cores 12 --resources gpu=2 --configfile config/vtss.yaml
# The ablations run on the first dataset. See docs/companions.md.
name: vtss
studies: [vtss]
datasets:
  - {name: cifar10}
  - {name: svhn}
  - {name: fashion_mnist}
seeds: [0, 1, 2]
device: cuda
vtss:
  width: 192
  batch_size: 128
  optimizer: stepped
  rate_factor: 0.2
  pretext: {epochs: 200}
  classifier: {epochs: 200}
