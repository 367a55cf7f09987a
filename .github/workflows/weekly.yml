# Scores the live suites and providers, and mirrors them to Langfuse.
# Cases whose secrets are absent are skipped, and the job's summary counts them. A judge without its secrets fails the job.
# After a change to `requires`, `tracegold init --diff` shows the variables to add.
name: tracegold weekly

on:
  schedule:
    - cron: "23 6 * * 1"
  workflow_dispatch:
    inputs:
      tier:
        description: Only this tier
        type: choice
        options: [all, T1, T2, T3, T4, T5]
        default: all
      judge:
        description: Score rubrics with the judge
        type: boolean
        default: true
      trace:
        description: Send the run to Logfire too
        type: boolean
        default: false

permissions:
  contents: read
  actions: read

jobs:
  sweep:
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
          python -m pip install -c constraints.txt ".[openai,anthropic,google]"
      - name: Fetch the earlier weeks' runs
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          ids=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_REF_NAME" --status completed --json databaseId --jq '.[].databaseId')
          for id in $ids; do
            if gh run download "$id" --name tracegold-history --dir .tracegold/runs; then break; fi
          done
      - name: Live sweep
        env:
          TIER: ${{ inputs.tier || 'all' }}
          JUDGE: ${{ github.event_name == 'schedule' || inputs.judge }}
          TRACE: ${{ inputs.trace }}
          MODEL_NAME: ${{ vars.MODEL_NAME || secrets.MODEL_NAME }}
          MINI_MODEL_NAME: ${{ vars.MINI_MODEL_NAME || secrets.MINI_MODEL_NAME }}
          ASSISTANT_CODE_TOKEN: ${{ vars.ASSISTANT_CODE_TOKEN || secrets.ASSISTANT_CODE_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GOOGLE_API_KEY: ${{ secrets.GOOGLE_API_KEY }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL || secrets.LANGFUSE_BASE_URL || vars.LANGFUSE_HOST || secrets.LANGFUSE_HOST }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          LOGFIRE_BASE_URL: ${{ vars.LOGFIRE_BASE_URL || secrets.LOGFIRE_BASE_URL }}
          LOGFIRE_TOKEN: ${{ secrets.LOGFIRE_TOKEN }}
        run: |
          flags=(--live)
          if [ "$TIER" != all ]; then flags+=(--tier "$TIER"); fi
          if [ "$JUDGE" = true ]; then flags+=(--judge); fi
          if [ "$TRACE" = true ]; then flags+=(--trace); fi
          if [ -n "$LANGFUSE_SECRET_KEY" ]; then
            : "${LANGFUSE_BASE_URL:?Set this variable. For Langfuse Cloud it is https://cloud.langfuse.com}"
            flags+=(--langfuse)
          else
            echo "::warning::LANGFUSE_SECRET_KEY is not set, so this run is not mirrored."
          fi
          tracegold run "${flags[@]}"
      - name: Compare with the week before
        if: ${{ !cancelled() }}
        run: |
          # Anyone who can read the repository can download the artifact, so it gets no prompt, answer or tool call.
          tracegold runs --limit 300 --export "$RUNNER_TEMP/history" > /dev/null
          tracegold trend --html "$RUNNER_TEMP/history/trend.html"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: tracegold-history
          path: ${{ runner.temp }}/history
          retention-days: 90
