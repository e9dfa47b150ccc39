"""The demo's pull requests, and what the bot must say about each."""

from typing import NamedTuple

from ci_bot.forges.model import State


class Edit(NamedTuple):
    file: str
    old: str  # empty for a new file
    new: str


class Scene(NamedTuple):
    branch: str
    title: str
    lesson: str
    edits: tuple[Edit, ...]
    state: State
    # The summary must hold this, so that the right verdict for a wrong reason does not count.
    mentions: str


_APPROLE = """\
apiVersion: v1
kind: Secret
metadata:
  name: approle
data:
  roleId: "${VAULT_ROLE}"
"""
_CLUSTER = "              value: ${CLUSTER}\n"
_ACCOUNT = '            - name: AWS_ACCOUNT_ID\n              value: "${ACCOUNT_ID}"\n'
_ALERTS = "  - alerts.yaml\n"

SCENES = (
    Scene(
        "vault",
        "Let the shop log in to Vault",
        "a Secret that breaks on one cluster only",
        (
            Edit("apps/approle.yaml", "", _APPROLE),
            Edit("apps/kustomization.yaml", _ALERTS, f"{_ALERTS}  - approle.yaml\n"),
        ),
        State.FAILURE,
        "on `dev`",
    ),
    Scene(
        "account",
        "Tell the web app its AWS account",
        "an account id that turns into a number",
        (Edit("apps/web.yaml", _CLUSTER, _CLUSTER + _ACCOUNT),),
        State.FAILURE,
        "${ACCOUNT_ID}",
    ),
    Scene(
        "alerts",
        "Wait five minutes before paging",
        "a value that breaks the YAML after substitution",
        (Edit("apps/alerts.yaml", "== 0\n", "== 0\n            for: 5m \n"),),
        State.FAILURE,
        "SELECTOR",
    ),
    Scene(
        "tidy",
        "Tidy the list of resources",
        "a claim that would be deleted, with its data",
        (Edit("apps/kustomization.yaml", "  - uploads.yaml\n", ""),),
        State.SUCCESS,
        "⚠️",
    ),
    Scene(
        "standby",
        "Give the database a standby",
        "a field that the CRD lacks",
        (Edit("apps/database.yaml", "postgres\n", "postgres\n  replica: 2\n"),),
        State.FAILURE,
        "spec.replica",
    ),
    Scene(
        "release",
        "Release web 1.5.0",
        "a clean change",
        (Edit("apps/web.yaml", "web:1.4.2", "web:1.5.0"),),
        State.SUCCESS,
        "1.5.0",
    ),
)
