#!/bin/sh
# Run in the image: fails unless kustomize and the API server that it holds can review a fleet.
set -eu
fleet=$(python -c 'import ci_bot.cli.demo as demo; print(demo.__path__[0])')/fleet
cd "$(mktemp -d)"
cp -R "$fleet/." .
git init --quiet --initial-branch main
git add .
git -c user.name=test -c user.email=test@example.com commit --quiet --message "Add the fleet"
ci-bot check --all --offline --format json | python -c '
import json, sys
report = json.load(sys.stdin)
assert report["clusters"] and not report["findings"], report["findings"]'
