# Add to .gitlab-ci.yml, and turn on "Pipelines must succeed". It needs two CI/CD variables. For
# both, clear "Protect variable": it is on by default, and hides them from merge requests.
#   CI_BOT_PACKAGE       what pip should install, such as git+URL@TAG
#   CI_BOT_GITLAB_TOKEN  masked; scope `api`, role Developer. The job's own token cannot comment.

# Once a merge request has a pipeline of its own, only that one blocks the merge. These rules put
# your other jobs into it too. If you have a `workflow` already, join the two. A job with its own
# `rules` or `only` must also allow merge requests there, or it no longer runs for them.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
      when: never
    - when: always

ci-bot:
  # If your `stages` lack this one, name another. Not `.pre` or `.post`, which never run alone.
  stage: test
  needs: []
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  resource_group: ci-bot-$CI_MERGE_REQUEST_IID
  variables:
    GIT_DEPTH: "0"
    # GitLab caches only what is inside the project's folder.
    CI_BOT_DATA_DIR: $CI_PROJECT_DIR/.ci-bot-cache/data
    CI_BOT_CACHE_DIR: $CI_PROJECT_DIR/.ci-bot-cache/cache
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
    - pip install --quiet "${CI_BOT_PACKAGE:?Set the variable CI_BOT_PACKAGE, and do not protect it}"
  script:
    - target="$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git fetch --quiet origin "+refs/heads/$target:refs/remotes/origin/$target"
    - post=--post
    - |
      if [ -z "${CI_BOT_GITLAB_TOKEN:-}${CI_BOT_GITLAB_TOKEN_FILE:-}" ]; then
        echo "No comment is posted: CI_BOT_GITLAB_TOKEN is not set, or is protected." >&2
        post=
      fi
    - ci-bot check --base "origin/$target" --head HEAD $post
