# Mines the log. Only an encrypted pack leaves this job, and its log shows counts alone.
# It needs the secret DATABASE_URL, of a read-only account, and a key under `drafts.recipients`.
# A reviewer gets the drafts with:
#   d=$(mktemp -d) && gh run download -n tracegold-drafts -D "$d" && tracegold drafts unpack "$d/drafts.age"
name: tracegold nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  mine:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          export VIRTUAL_ENV="$RUNNER_TEMP/venv" PATH="$RUNNER_TEMP/venv/bin:$PATH"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          python -m pip install -c constraints.txt ".[postgres]"
      - name: Cache the local models
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface
          # Each job needs other models, and a cache is saved only once under a key.
          key: tracegold-models-2-${{ github.job }}
          restore-keys: tracegold-models-2-
      - name: Mine
        env:
          ASSISTANT_DATABASE_URL: ${{ secrets.DATABASE_URL }}
        run: |
          tracegold mine --since 14d --min-rows 2000 --counts-only
      - name: Pack
        run: tracegold drafts pack "$RUNNER_TEMP/drafts.age"
      - uses: actions/upload-artifact@v6
        with:
          name: tracegold-drafts
          path: ${{ runner.temp }}/drafts.age
          retention-days: 7
          if-no-files-found: error
