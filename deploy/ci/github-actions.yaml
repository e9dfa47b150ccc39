# Copy to .github/workflows/ci-bot.yaml, and require the check `ci-bot` in branch protection.
# Set the repository variable CI_BOT_PACKAGE to what pip should install, such as git+URL@TAG.
name: ci-bot

on:
  pull_request:
  merge_group:
  # These fill the cache. Pull requests can share only one that the default branch has saved.
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ci-bot-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci-bot:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      FILLS_CACHE: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}
      # Not the whole cache folder: builds hold Secrets in clear. A fork's job can read this too,
      # so remove the second line if a public repository uses private charts.
      CACHED: |
        ~/.local/share/ci-bot/programs
        ~/.cache/ci-bot/entries/sources
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install ci-bot
        env:
          PACKAGE: ${{ vars.CI_BOT_PACKAGE }}
        run: pipx install "${PACKAGE:?Set the repository variable CI_BOT_PACKAGE}"
      - name: Restore programs and charts
        if: env.FILLS_CACHE != 'true'
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.CACHED }}
          key: ci-bot-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}
          restore-keys: ci-bot-${{ runner.os }}-${{ runner.arch }}-
      - name: Check the pull request
        if: github.event_name == 'pull_request'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: ci-bot check --base "origin/$GITHUB_BASE_REF" --head HEAD --post
      - name: Check the merge queue
        if: github.event_name == 'merge_group'
        env:
          BASE: ${{ github.event.merge_group.base_sha }}
        run: ci-bot check --base "$BASE" --head HEAD
      - name: Fetch all programs and charts
        if: env.FILLS_CACHE == 'true'
        run: ci-bot check --base HEAD --head HEAD --all || test $? = 1
      - name: Save programs and charts
        if: env.FILLS_CACHE == 'true'
        uses: actions/cache/save@v4
        with:
          path: ${{ env.CACHED }}
          key: ci-bot-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}
