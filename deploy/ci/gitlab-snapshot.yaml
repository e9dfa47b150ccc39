# Add to .gitlab-ci.yml, list your clusters, and create a pipeline schedule on the default branch.
# It needs three CI/CD variables. Make the last two protected, so that no merge request gets them.
#   CI_BOT_PACKAGE       what pip should install, such as git+URL@TAG
#   SNAPSHOT_KUBECONFIG  of type File: a kubeconfig with a context of each cluster's name
#   SNAPSHOT_TOKEN       masked; scope `write_repository`, role Developer
ci-bot-snapshot:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: ci-bot-snapshot
  variables:
    CLUSTERS: dev staging prod
  before_script:
    - pip install --quiet "${CI_BOT_PACKAGE:?Set the variable CI_BOT_PACKAGE}"
    - git remote set-url --push origin "$CI_SERVER_PROTOCOL://ci-bot:$SNAPSHOT_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
  script:
    - |
      # One cluster that is down fails the job, but does not hold up the others.
      status=0
      for cluster in $CLUSTERS; do
        ci-bot snapshot --cluster "$cluster" --kubeconfig "$SNAPSHOT_KUBECONFIG" --context "$cluster" || status=1
      done
      git add --all --force .ci-bot/clusters
      git diff --cached --quiet && exit $status
      # A merge request that has these files already keeps its approvals.
      git fetch --quiet origin ci-bot/snapshot && git diff --cached --quiet FETCH_HEAD -- .ci-bot/clusters && exit $status
      git -c user.name=ci-bot -c user.email=ci-bot@invalid commit --quiet -m "Refresh the clusters' snapshots"
      git push --force -o merge_request.create -o merge_request.remove_source_branch origin HEAD:refs/heads/ci-bot/snapshot
      exit $status
  after_script:
    - git config --unset remote.origin.pushurl
