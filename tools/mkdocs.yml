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
  - docs/results.md
  - Rank an agent:
      - docs/tutorial.md
      - docs/agents.md
      - docs/rules.md
      - docs/benchmarking.md
      - docs/training.md
  - Choose a problem:
      - docs/environments.md
      - docs/scenarios.md
      - docs/cell.md
      - docs/network.md
      - docs/uplink.md
      - docs/reliability.md
  - Bring your own:
      - docs/extending.md
      - docs/logs.md
      - docs/advice.md
      - docs/scoring.md
      - docs/scheduler.md
      - docs/lighttune.md
  - Check and extend:
      - docs/link-model.md
      - docs/speed.md
      - docs/architecture.md
      - CHANGELOG.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/fields.md
      - docs/reference/step.md
      - docs/reference/agents.md
      - docs/reference/columns.md
      - docs/reference/log-columns.md
      - docs/reference/lighttune_gym.md
      - docs/reference/lighttune_gym.phy.md
      - docs/reference/lighttune_agents.md
      - docs/reference/lighttune_agents.lighttune.md
      - docs/reference/lighttune_agents.rl.recipe.md
      - docs/reference/lighttune_benchmarks.md
