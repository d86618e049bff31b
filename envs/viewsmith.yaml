# The libraries that the scripts need. viewsmith itself comes from the environment that starts the run.
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - pytorch >=2.11,<2.15
  - torchvision >=0.26,<0.30
  - deap >=1.4,<2
  - filelock >=3.13
  - h5py >=3.11,<4
  - imagecodecs >=2024.6
  - jinja2 >=3.1,<4
  - matplotlib-base >=3.9,<4
  - numpy >=2,<3
  - optuna >=4,<6
  - pandas >=2.2,<4
  - pillow >=11
  - pooch >=1.8,<2
  - pydantic >=2.9,<3
  - pyyaml >=6,<7
  - ruamel.yaml >=0.18,<0.20
  - scipy >=1.13,<2
  - threadpoolctl >=3.5,<4
  - tifffile >=2024.8
  - pip
  - pip:
      - lightly >=1.6,<2
