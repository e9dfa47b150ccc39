# Copy to .github/workflows/ci-bot-snapshot.yaml, and list your clusters. It needs:
#   the variable CI_BOT_PACKAGE  what pip should install, such as git+URL@TAG
#   the environment `snapshot`   open to the default branch only, with two secrets:
#     SNAPSHOT_KUBECONFIG        a kubeconfig with a context of each cluster's name
#     SNAPSHOT_TOKEN             may write contents and pull requests. A pull request that is opened
#                                with the job's own token would start no workflow
name: ci-bot snapshot

on:
  schedule:
    - cron: "43 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: ci-bot-snapshot

jobs:
  snapshot:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    environment: snapshot
    env:
      CLUSTERS: dev staging prod
    steps:
      - uses: actions/checkout@v4
        with:
          token: ${{ secrets.SNAPSHOT_TOKEN }}
      - name: Install ci-bot
        env:
          PACKAGE: ${{ vars.CI_BOT_PACKAGE }}
        run: pipx install "${PACKAGE:?Set the repository variable CI_BOT_PACKAGE}"
      - name: Refresh the snapshots
        env:
          SNAPSHOT_KUBECONFIG: ${{ secrets.SNAPSHOT_KUBECONFIG }}
          GH_TOKEN: ${{ secrets.SNAPSHOT_TOKEN }}
        run: |
          kubeconfig="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv SNAPSHOT_KUBECONFIG > "$kubeconfig")
          # One cluster that is down fails the job, but does not hold up the others.
          status=0
          for cluster in $CLUSTERS; do
            ci-bot snapshot --cluster "$cluster" --kubeconfig "$kubeconfig" --context "$cluster" || status=1
          done
          git add --all --force .ci-bot/clusters
          git diff --cached --quiet && exit $status
          # A pull request that has these files already keeps its approvals.
          if ! { git fetch --quiet origin ci-bot/snapshot && git diff --cached --quiet FETCH_HEAD -- .ci-bot/clusters; }; then
            git -c user.name=ci-bot -c user.email=ci-bot@invalid commit --quiet -m "Refresh the clusters' snapshots"
            git push --force origin HEAD:refs/heads/ci-bot/snapshot
          fi
          test -n "$(gh pr list --head ci-bot/snapshot --json number --jq '.[].number')" ||
            gh pr create --head ci-bot/snapshot --title "Refresh the clusters' snapshots" --body "Taken by ci-bot snapshot."
          exit $status
