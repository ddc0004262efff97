name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Lint, build the docs, and test
        run: bash .ci/run
        env:
          TORCH_INDEX: https://download.pytorch.org/whl/cpu

  slow:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Gate the quick profile, and stop real runs and workers
        run: make gate test-stopping
        env:
          TORCH_INDEX: https://download.pytorch.org/whl/cpu
      - name: Show the gate's report
        if: ${{ !cancelled() && hashFiles('results/gate/gate.md') != '' }}
        run: cat results/gate/gate.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: quick-results
          path: results/gate
          if-no-files-found: ignore

  versions:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: test-lowest, python: "3.11" }
          - { target: test-newest, python: "3.14" }
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}
        env:
          TORCH_INDEX: https://download.pytorch.org/whl/cpu

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -n auto --maxprocesses 4 --dist worksteal
