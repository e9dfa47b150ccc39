#!/bin/sh
# release-chart.sh IMAGE REGISTRY [HELM PUSH FLAG...]: pushes the chart, with IMAGE as its default.
set -eu
image=$1 registry=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -R "$(dirname "$0")/chart" "$work/ci-bot"
sed -i "s|^  repository: \"\"$|  repository: $image|" "$work/ci-bot/values.yaml"
helm lint --strict "$work/ci-bot"
helm package "$work/ci-bot" --destination "$work"
helm push "$work"/ci-bot-*.tgz "oci://$registry" "$@"
