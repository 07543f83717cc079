site_name: hcl_mm
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
hooks: [tools/reference_pages.py, tools/manual_search.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {show_source: false, show_root_heading: true, show_root_full_path: false, heading_level: 3, merge_init_into_class: false, filters: ['!^_', '^__call__$']}
nav:
  - index.md
  - Guides:
      - guides/first-model.md
      - guides/no-labels.md
      - guides/monthly-cycle.md
      - guides/refitting.md
      - guides/camera-traps.md
      - guides/trust.md
      - guides/deploying.md
      - attach.md
      - guides/many-gpus.md
      - guides/tags.md
      - guides/video.md
      - guides/leaderboard.md
      - guides/papers.md
  - Results:
      - results.md
      - results/presets.md
      - results/trust.md
      - results/labelling.md
      - results/features.md
      - results/scale.md
      - results/boxes.md
      - results/hcl.md
      - results/difficulty.md
      - results/segmentation.md
      - results/video.md
      - results/speed.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/configs.md
      - review.md
      - files.md
      - taxonomies.md
      - boxes.md
      - labelling-tools.md
      - methods.md
      - training.md
      - hcl.md
      - difficulty.md
      - segmentation.md
      - metrics.md
      - leaderboard.md
      - video-reading.md
      - wordnet.md
      - data.md
  - architecture.md
  - credits.md
