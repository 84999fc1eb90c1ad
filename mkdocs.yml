# The manual's site, which `nox -s docs` builds with Zensical.
site_name: agentguard
site_description: One policy for what an AI agent may read, write, run and fetch.

theme:
  font: false # The site loads nothing from other hosts.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as GitHub makes, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Introduction: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Guides:
      - guides/web-service.md
      - guides/coding-agent.md
      - guides/prompt-injection.md
      - guides/mcp-server.md
      - guides/browser.md
      - guides/fleet.md
  - Reference:
      - reference/policy-keys.md
      - reference/commands.md
      - The core:
          - reference/policy.md
          - reference/tools.md
          - reference/approvals.md
          - reference/sessions.md
          - reference/services.md
          - reference/prompt-injection.md
          - reference/stopping.md
          - reference/secrets.md
          - reference/audit.md
          - reference/policy-tests.md
      - Guards:
          - reference/paths.md
          - reference/network.md
          - reference/shell.md
          - reference/windows-shells.md
          - reference/sql.md
          - reference/sanitizer.md
          - reference/forms.md
          - reference/secret-scanner.md
          - reference/own-guards.md
      - Agents:
          - reference/runner.md
          - reference/adapters.md
          - reference/hooks.md
          - reference/mcp-proxy.md
          - reference/browser.md
          - reference/writing-an-adapter.md
      - Enforcement:
          - reference/confinement.md
          - reference/undo.md
          - reference/panel.md
          - reference/channel.md
          - reference/wire-format.md
      - Fleets:
          - reference/central-policy.md
          - reference/postgres.md
          - reference/siem.md
          - reference/diagnostics.md
  - Python API:
      - reference/api/gate.md
      - reference/api/policy.md
      - reference/api/decisions.md
      - reference/api/actions.md
      - reference/api/guards.md
      - reference/api/approval.md
      - reference/api/audit.md
      - reference/api/stores.md
      - reference/api/adapters.md
      - reference/api/confine.md
      - reference/api/runner.md
      - reference/api/browser.md
      - reference/api/channel.md
  - About:
      - comparison.md
      - reference/threat-model.md
      - benchmarks.md
      - architecture.md
