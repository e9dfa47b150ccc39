# A CI/CD component that checks each merge request. See docs/ci.md.
spec:
  inputs:
    project:
      description: The path of ci-bot's own project on this GitLab, as in the `include`.
    version:
      description: The tag or branch of it to install.
      default: v0.2.0
    stage:
      description: Not `.pre` or `.post`, which never run alone.
      default: test
    image:
      description: It needs git and Python 3.11 or newer.
      default: python:3.13
    args:
      description: More flags for `ci-bot check`, parted by spaces.
      default: ""
    unattended:
      description: Whether every new warning holds. With `auto`, it does on the requests of bots.
      options: [auto, "true", "false"]
      default: auto
---
# Once a merge request has a pipeline of its own, only that one blocks the merge. These rules put
# your other jobs into it too. A `workflow` of your own replaces them.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
      when: never
    - when: always

ci-bot:
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  resource_group: ci-bot-$CI_MERGE_REQUEST_IID
  variables:
    GIT_DEPTH: "0"
    # GitLab caches only what is inside the project's folder.
    CI_BOT_DATA_DIR: $CI_PROJECT_DIR/.ci-bot-cache/data
    CI_BOT_CACHE_DIR: $CI_PROJECT_DIR/.ci-bot-cache/cache
    BOT_PROJECT: $[[ inputs.project ]]
    BOT_VERSION: $[[ inputs.version ]]
    BOT_ARGS: $[[ inputs.args ]]
    BOT_UNATTENDED: $[[ inputs.unattended ]]
  # Two, so that a new chart does not upload the programs again. Builds are left out: they hold
  # Secrets in clear.
  cache:
    - key: ci-bot-programs
      paths: [.ci-bot-cache/data/programs]
      when: always
    - key: ci-bot-sources
      paths: [.ci-bot-cache/cache/entries/sources]
      when: always
  before_script:
    - |
      bot=$(mktemp -d)
      # The job's own URL holds its token, with which a private copy can be read too.
      git ${CI_SERVER_TLS_CA_FILE:+-c "http.sslCAInfo=$CI_SERVER_TLS_CA_FILE"} -c advice.detachedHead=false \
        clone --quiet --depth 1 --branch "$BOT_VERSION" \
        "${CI_REPOSITORY_URL%"$CI_PROJECT_PATH.git"}$BOT_PROJECT.git" "$bot/source"
    - |
      python3 -I -m venv "$bot/venv"
      "$bot/venv/bin/pip" install --quiet --constraint "$bot/source/constraints.txt" "$bot/source"
  script:
    - |
      target=$CI_MERGE_REQUEST_TARGET_BRANCH_NAME
      git fetch --quiet origin "+refs/heads/$target:refs/remotes/origin/$target"
      post=--post
      if [ -z "${CI_BOT_GITLAB_TOKEN:-}${CI_BOT_GITLAB_TOKEN_FILE:-}" ]; then
        echo "No comment is posted: CI_BOT_GITLAB_TOKEN is not set, or is protected." >&2
        post=
      fi
      unattended=
      case $BOT_UNATTENDED in
        true) unattended=--unattended ;;
        auto)
          case $GITLAB_USER_LOGIN in *-bot | *_bot | project_*_bot* | group_*_bot* | service_account_* | renovate | dependabot) unattended=--unattended ;; esac
          case $CI_MERGE_REQUEST_SOURCE_BRANCH_NAME in renovate/* | dependabot/* | dependabot-* | updatecli_*) unattended=--unattended ;; esac ;;
      esac
      set -f
      "$bot/venv/bin/ci-bot" check --base "origin/$target" --head HEAD $post $unattended $BOT_ARGS
