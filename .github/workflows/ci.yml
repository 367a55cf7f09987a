name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Cache the models
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface
          key: tracegold-models-1
      - name: Install
        run: bash .ci/install && make .venv/installed
      - name: Lint, types and imports
        run: make lint
      - name: Datasets are valid and hold no personal data
        run: .venv/bin/tracegold check
      - name: Routing gate (synthetic)
        run: .venv/bin/tracegold run routing --base "$BASE"
      - name: Routing gate (mined)
        run: .venv/bin/tracegold run routing-mined --base "$BASE"
      - name: Agent and classification gates
        run: .venv/bin/tracegold run tools alerts incidents --base "$BASE"
      - name: Tests
        run: make test test-slow
