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
_REGION = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: region
  namespace: flux-system
data:
  REGION: eu-west-1
"""
_SETTINGS = """\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: settings
  namespace: flux-system
spec:
  interval: 10m
  path: ./settings
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  dependsOn:
    - name: platform
"""
_PLATFORM = "  path: ./platform\n"
_VARIABLES = "  postBuild:\n    substituteFrom:\n      - kind: ConfigMap\n        name: region\n"
_ROUTE = """\
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  rules:
    - host: ${CLUSTER}.shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: web
                port:
                  number: 8080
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
        "a claim that would be deleted with its data, so it is held until you accept",
        (Replacement("apps/kustomization.yaml", "  - uploads.yaml\n", ""),),
        State.FAILURE,
        "`/ci-bot accept`",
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
        "region",
        "Tell the platform its region",
        "two Kustomizations that would wait for each other",
        (
            Replacement("settings/region.yaml", "", _REGION),
            Replacement("clusters/prod/settings.yaml", "", _SETTINGS),
            Replacement("clusters/prod/sync.yaml", _PLATFORM, _PLATFORM + _VARIABLES),
        ),
        State.FAILURE,
        "never get past this loop",
    ),
    DemoChange(
        "route",
        "Open the shop to the world",
        "a route to a port that the Service does not have",
        (
            Replacement("apps/route.yaml", "", _ROUTE),
            Replacement("apps/kustomization.yaml", _ALERTS, f"{_ALERTS}  - route.yaml\n"),
        ),
        State.SUCCESS,
        "wrong-port",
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
