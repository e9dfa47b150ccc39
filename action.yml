name: ci-bot
description: Says what Flux will do with a pull request on each cluster, and whether it will work.

inputs:
  token:
    description: "Posts the comment. It needs `pull-requests: write`."
    default: ${{ github.token }}
  args:
    description: More flags for `ci-bot check`, parted by spaces.
    default: ""
  unattended:
    description: Whether every new warning holds. With `auto`, it does on the requests of bots.
    default: auto
  cache-sources:
    description: Whether to cache charts. A fork's job can read them, so by default only in a private repository.
    default: ${{ github.event.repository.private }}

runs:
  using: composite
  steps:
    # Into a folder of its own, which leaves the job's other files alone.
    - uses: actions/checkout@v4
      with:
        path: .ci-bot-checkout
        ref: ${{ github.event.pull_request.head.sha || github.sha }}
        fetch-depth: 0
        persist-credentials: false

    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ci-bot/venv"
        "$RUNNER_TEMP/ci-bot/venv/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    # Builds are not cached: they hold Secrets in clear. A scheduled run starts empty, which drops
    # what is no longer used.
    - id: programs
      if: github.event_name != 'schedule'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/ci-bot/data/programs
        key: ci-bot-programs-${{ runner.os }}-${{ runner.arch }}-
        restore-keys: ci-bot-programs-${{ runner.os }}-${{ runner.arch }}-
    - id: sources
      if: github.event_name != 'schedule' && inputs.cache-sources == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/ci-bot/cache/entries/sources
        key: ci-bot-sources-
        restore-keys: ci-bot-sources-

    - id: check
      shell: bash
      working-directory: .ci-bot-checkout
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        CI_BOT_DATA_DIR: ${{ runner.temp }}/ci-bot/data
        CI_BOT_CACHE_DIR: ${{ runner.temp }}/ci-bot/cache
        ARGS: ${{ inputs.args }}
        UNATTENDED: ${{ inputs.unattended }}
        AUTHOR: ${{ github.event.pull_request.user.login }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
      run: |
        # Each cache is named after what it holds, so that it is saved only when that changes.
        name_caches() {
          echo "programs=$(ls "$CI_BOT_DATA_DIR/programs" 2>/dev/null | git hash-object --stdin)"
          echo "sources=$(ls "$CI_BOT_CACHE_DIR/entries/sources" 2>/dev/null | git hash-object --stdin)"
        } >> "$GITHUB_OUTPUT"
        trap name_caches EXIT
        set -f
        check() { "$RUNNER_TEMP/ci-bot/venv/bin/ci-bot" check --head HEAD "$@" $ARGS; }

        case $UNATTENDED in
          true) ARGS="$ARGS --unattended" ;;
          false) ;;
          auto)
            case $AUTHOR in *"[bot]" | *-bot | *_bot | renovate | dependabot) ARGS="$ARGS --unattended" ;; esac
            case ${GITHUB_HEAD_REF:-} in renovate/* | dependabot/* | dependabot-* | updatecli_*) ARGS="$ARGS --unattended" ;; esac ;;
          *) echo "The input unattended takes auto, true or false." >&2; exit 2 ;;
        esac

        case $GITHUB_EVENT_NAME in
          pull_request | pull_request_target) check --base "origin/$GITHUB_BASE_REF" --post ;;
          merge_group) check --base "$QUEUE_BASE" ;;
          schedule | workflow_dispatch) check --base HEAD --all || test $? = 1 ;;
          *) echo "ci-bot runs on pull_request, merge_group, schedule and workflow_dispatch." >&2; exit 2 ;;
        esac

    - if: >-
        always() && steps.check.outputs.programs &&
        !endsWith(steps.programs.outputs.cache-matched-key, steps.check.outputs.programs)
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/ci-bot/data/programs
        key: ci-bot-programs-${{ runner.os }}-${{ runner.arch }}-${{ steps.check.outputs.programs }}
    - if: >-
        always() && steps.check.outputs.sources && inputs.cache-sources == 'true' &&
        !endsWith(steps.sources.outputs.cache-matched-key, steps.check.outputs.sources)
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/ci-bot/cache/entries/sources
        key: ci-bot-sources-${{ steps.check.outputs.sources }}
