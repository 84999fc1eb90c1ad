name: tests

on:
  push:
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  nox:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # Once a week, find out whether a new release of a framework has broken its adapter.
      NOXSESSION: ${{ github.event_name == 'schedule' && 'latest' || 'tests,lint,docs,demo' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0  # The demo installs from this clone's git URL.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install nox uv
      - run: nox
