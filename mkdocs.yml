site_name: viewsmith
site_description: Finds augmentation policies for self-supervised learning, and tests whether their gain is real.
site_dir: build/docs
# Links then work when the pages are opened from the file system.
use_directory_urls: false

theme:
  name: mkdocs
  navigation_depth: 3

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Prepare your data: data.md
      - Configure a search: search-settings.md
      - Train with a policy: using-policies.md
      - Resume or change a study: resuming.md
      - Run on GPUs and clusters: clusters.md
      - Reproduce the thesis: thesis.md
      - Run the companion studies: companions.md
      - Extend viewsmith: extending.md
  - Concepts:
      - Stages and the verdict: method.md
      - Trials: trials.md
      - Search strategies: search.md
      - Splits and groups: splits.md
      - Near-duplicates: near-duplicates.md
      - How trials are executed: fast-path.md
      - Architecture: architecture.md
  - Reference:
      - Command line: cli.md
      - Config options: options.md
      - Python API: api.md
      - Policies and operators: policies.md
      - Outputs: outputs.md
      - Index of the papers: papers.md
      - Measurements: measurements.md

# `mkdocs build --strict` fails on any of these warnings.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            # The source is parsed and never imported, because importing PyTorch takes longer than the build.
            allow_inspection: false
            docstring_style: google
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
