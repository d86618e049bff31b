# Runs every experiment of config/vtss.yaml on the embedded sample, in one to a few minutes on two cores.
#     snakemake --cores 2 --configfile config/vtss-demo.yaml
# The trainings are far too short to test the paper's claims.
name: vtss-demo
studies: [vtss]
datasets:
  - {name: sample, image_size: 16, max_train_images: 2000}
seeds: [0, 1]
vtss:
  width: 16
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.01
  tasks: [rotation, translation, scale, rotation+translation]
  pretext: {images: 2000}
  classifier: {images: 4000}
  conflict: {rotation: [1, 3], translation: [8], scale: [2]}
  ablation_a: {angles: [[180], [90, 180, 270]], directions: [2, 8], shift: [2, 5], zooms: [1, 2], zoom_step: [2, 4]}
  ablation_b: {pretext: [5, 200], labeled: [20, 200]}
  ablation_c: {classes: [1, 5, 10], labeled: [200]}
