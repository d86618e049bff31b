# One trial at the thesis's full size, for `viewsmith evaluate`. Nothing is selected on this test score.
name: thesis-cifar10
datasets:
  - {name: cifar10, path: data/cifar10-jpeg}
methods: [nnclr]
batch_sizes: [256]
seeds: [0]
backbone: thesis
pretrain: {epochs: 10, optimizer: thesis, swav_views: thesis}
finetune: {epochs: 10}
fitness: {metric: finetune, split: test}
