#!/bin/sh
# install.sh SOURCE PREFIX: ci-bot and its programs, for any user to run without a download.
set -eu
source=$1 prefix=$2

python3 -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-cache-dir --constraint "$source/constraints.txt" "$source"

CI_BOT_DATA_DIR="$prefix" "$prefix/bin/python" -I - <<'PYTHON'
import sys
from pathlib import Path

from ci_bot.core.tools.nearest import helm_near
from ci_bot.core.tools.programs import ETCD, HELM, KUBE_APISERVER, KUSTOMIZE, KYVERNO, VALKEY

for program in (KUSTOMIZE, HELM, KUBE_APISERVER, ETCD, KYVERNO, VALKEY):
    program.path()
# For Flux up to 2.7.
assert helm_near((3, 19)) != HELM, "Helm 3 could not be installed."
for name in ("valkey-server", "valkey-cli"):
    Path(sys.prefix, "bin", name).symlink_to(VALKEY.path().with_name(name))
PYTHON

chmod -R a+rX,go-w "$prefix"
