"""The demo's pull requests, and what the bot must say about each."""

from typing import NamedTuple

from ci_bot.forges.protocol import State


class Replacement(NamedTuple):
    file: str
    old: str  # empty for a new file
    new: str


class DemoChange(NamedTuple):
    branch: str
    title: str
    lesson: str
    edits: tuple[Replacement, ...]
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

CHANGES = (
    DemoChange(
        "vault",
        "Let the shop log in to Vault",
        "a Secret that breaks on one cluster only",
        (
            Replacement("apps/approle.yaml", "", _APPROLE),
            Replacement("apps/kustomization.yaml", _ALERTS, f"{_ALERTS}  - approle.yaml\n"),
        ),
        State.FAILURE,
        "on `dev`",
    ),
    DemoChange(
        "account",
        "Tell the web app its AWS account",
        "an account id that turns into a number",
        (Replacement("apps/web.yaml", _CLUSTER, _CLUSTER + _ACCOUNT),),
        State.FAILURE,
        "${ACCOUNT_ID}",
    ),
    DemoChange(
        "alerts",
        "Wait five minutes before paging",
        "a value that breaks the YAML after substitution",
        (Replacement("apps/alerts.yaml", "== 0\n", "== 0\n            for: 5m \n"),),
        State.FAILURE,
        "SELECTOR",
    ),
    DemoChange(
        "tidy",
        "Tidy the list of resources",
        "a claim that would be deleted, with its data",
        (Replacement("apps/kustomization.yaml", "  - uploads.yaml\n", ""),),
        State.SUCCESS,
        "⚠️",
    ),
    DemoChange(
        "standby",
        "Give the database a standby",
        "a field that the CRD lacks",
        (Replacement("apps/database.yaml", "postgres\n", "postgres\n  replica: 2\n"),),
        State.FAILURE,
        "spec.replica",
    ),
    DemoChange(
        "release",
        "Release web 1.5.0",
        "a clean change",
        (Replacement("apps/web.yaml", "web:1.4.2", "web:1.5.0"),),
        State.SUCCESS,
        "1.5.0",
    ),
)
