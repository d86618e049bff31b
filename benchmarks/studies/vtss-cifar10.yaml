# The paper's claims, at a size for two cores. docs/measurements.md has the results.
name: vtss-cifar10
studies: [vtss]
datasets:
  - {name: cifar10, path: data/cifar10-jpeg, max_train_images: 10000}
seeds: [0, 1, 2]
vtss:
  width: 32
  batch_size: 32
  optimizer: adamw
  tasks: [rotation, translation, scale]
  crops: [center]
  usual_crop: center
  # Equal lengths, so that more classes mean more variety and not more steps.
  pretext: {images: 100000}
  classifier: {images: 60000}
  conflict: {rotation: [1, 3], translation: [], scale: []}
  ablation_a: {angles: [], directions: [], shift: [], zooms: [], zoom_step: []}
  ablation_b: {pretext: [], labeled: []}
  ablation_c: {classes: [1, 2, 5, 10], labeled: [100, 1000]}
