# Add to .gitlab-ci.yml, and turn on "Pipelines must succeed". It needs two CI/CD variables:
#   CI_BOT_PACKAGE       what pip should install, such as git+URL@TAG
#   CI_BOT_GITLAB_TOKEN  masked; scope `api`, role Developer. The job's own token cannot comment.
ci-bot:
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
    - pip install --quiet "${CI_BOT_PACKAGE:?Set the variable CI_BOT_PACKAGE}"
  script:
    - target="$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git fetch --quiet origin "+refs/heads/$target:refs/remotes/origin/$target"
    - ci-bot check --base "origin/$target" --head HEAD --post
