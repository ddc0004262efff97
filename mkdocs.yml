site_name: uqbench
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens straight from disk
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
hooks: [scripts/site_hooks.py]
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
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
nav:
  - index.md
  - Tasks:
      - reproduce.md
      - adding-a-method.md
      - gate.md
  - Results:
      - results.md
      - decisions.md
      - cifar.md
      - studies.md
      - speed.md
  - Your data and models:
      - own-data.md
      - text.md
      - checkpoint.md
      - networks.md
      - tuning.md
      - models.md
      - scoring.md
      - python.md
  - Reference:
      - running.md
      - folders.md
      - figures.md
      - report.md
      - methods.md
      - hypernetwork.md
      - benchmarks.md
      - formats.md
      - api.md
      - glossary.md
  - The project:
      - changelog.md
      - development.md
