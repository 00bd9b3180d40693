# For `python -m tools.site`, which gathers the pages.
site_name: lighttune-gym
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would come from the network.
validation:
  anchors: warn
markdown_extensions: [fenced_code, tables, toc]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.., ../agents, ../benchmarks]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            filters: ["!^_"]
            merge_init_into_class: true
            show_signature_annotations: true
            docstring_section_style: list
            docstring_options: { warnings: false }
nav:
  - README.md
  - docs/primer.md
  - docs/glossary.md
  - Train an agent:
      - docs/tutorial.md
      - docs/environments.md
      - docs/scenarios.md
      - docs/agents.md
      - docs/training.md
      - docs/benchmarking.md
      - docs/baselines.md
  - Take a harder problem:
      - docs/cell.md
      - docs/network.md
      - docs/uplink.md
      - docs/reliability.md
      - docs/extending.md
  - Use a network's log:
      - docs/advice.md
      - docs/logs.md
      - docs/scoring.md
  - Write a scheduler:
      - docs/scheduler.md
      - docs/rules.md
  - Read the findings:
      - docs/results.md
      - docs/lighttune.md
      - docs/forward-forward.md
      - docs/lighttune-plus.md
  - Contribute and check:
      - docs/architecture.md
      - docs/contributing.md
      - docs/link-model.md
      - docs/validation.md
      - docs/speed.md
      - CHANGELOG.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/fields.md
      - docs/reference/step.md
      - docs/reference/agents.md
      - docs/reference/columns.md
      - docs/reference/statistics.md
      - docs/reference/runs.md
      - docs/reference/log-files.md
      - docs/reference/log-columns.md
      - docs/reference/lighttune_gym.md
      - docs/reference/lighttune_gym.phy.md
      - docs/reference/lighttune_agents.md
      - docs/reference/lighttune_agents.lighttune.md
      - docs/reference/lighttune_agents.rl.recipe.md
      - docs/reference/lighttune_benchmarks.md
