"""A fleet in which git and charts depend on each other, and edits that cut those threads."""

from tests.support.charts import release, under
from tests.support.hosts import chart_files
from tests.support.kubernetes import widget_crd
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import bootstrap, config_map, dump, flux_kustomization, manifest

HOME = "team-prod"
_VARIABLES = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
_POLICY = """\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: few-replicas
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: ["*"], resources: [deployments]}
  validations:
    - expression: object.spec.replicas <= {{ .Values.most }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: few-replicas
spec:
  policyName: few-replicas
  validationActions: [Deny]
"""
_BACKEND = """\
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-{{ .Values.login }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-api" .Release.Name }}
spec:
  ports:
    - port: {{ required "a port is needed" .Values.port }}
{{- if .Values.persistent }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: {{ .Values.size }}
{{- end }}
"""
_WIDGETS = widget_crd("{type: object, properties: {size: {type: integer, maximum: 9}}}")
_CONTAINER = {"envFrom": [{"secretRef": {"name": "edge-login"}}]}
_POD = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "uploads"}}]}
_BACKEND_PORT = {"service": {"name": "edge-api", "port": {"number": 8080}}}


def _release(name, chart, home, **spec):
    chart = {"chart": f"./charts/{chart}", "reconcileStrategy": "Revision"}
    return release(name, chart, **spec).replace("namespace: shop", f"namespace: {home}")


FILES = {
    **bootstrap("prod"),
    "clusters/prod/vars.yaml": config_map("vars", "flux-system", ENV="prod", SIZE="2Gi"),
    "clusters/prod/platform.yaml": flux_kustomization(
        "platform", "./platform", postBuild=_VARIABLES
    ),
    "clusters/prod/tenants.yaml": flux_kustomization(
        "tenants", "./tenants", postBuild=_VARIABLES, dependsOn=[{"name": "platform"}]
    ),
    **under("charts/rules", chart_files("rules", templates={"policy.yaml": _POLICY})),
    "charts/rules/crds/widgets.yaml": dump(_WIDGETS),
    **under("charts/backend", chart_files("backend", "1.0.0", {"all.yaml": _BACKEND})),
    "charts/backend/values.yaml": "login: login\npersistent: true\n",
    "platform/namespace.yaml": namespace(HOME),
    "platform/guard.yaml": _release("guard", "rules", "flux-system", values={"most": 3}),
    "platform/values.yaml": config_map("backend", HOME, **{"values.yaml": "port: 8080"}),
    "tenants/edge.yaml": _release(
        "edge",
        "backend",
        HOME,
        values={"size": "${SIZE}"},
        valuesFrom=[{"kind": "ConfigMap", "name": "backend"}],
    ),
    "tenants/site.yaml": deployment("site", _CONTAINER, _POD, HOME),
    "tenants/uploads.yaml": claim("uploads", HOME),
    "tenants/route.yaml": manifest(
        "networking.k8s.io/v1", "Ingress", "site", HOME, spec={"defaultBackend": _BACKEND_PORT}
    ),
    "tenants/widget.yaml": manifest(
        "toys.example.com/v1", "Widget", "blue", HOME, spec={"size": 3}
    ),
}


def _replaced(path, old, new):
    assert old in FILES[path]
    return {path: FILES[path].replace(old, new)}


# Each with the ending that it must have.
EDITS = {
    "image": (_replaced("tenants/site.yaml", "1.0.0", "1.0.1"), "pass"),
    "against the chart's policy": (
        _replaced("tenants/site.yaml", "replicas: 1", "replicas: 5"),
        "fail",
    ),
    "against the chart's CRD": (_replaced("tenants/widget.yaml", "size: 3", "size: 30"), "fail"),
    "Namespace deleted": ({"platform/namespace.yaml": None}, "fail"),
    "values deleted": ({"platform/values.yaml": None}, "fail"),
    "required value lost": (_replaced("platform/values.yaml", "port:", "prot:"), "fail"),
    "port moved": (_replaced("platform/values.yaml", "8080", "9090"), "hold"),
    "Secret renamed": (_replaced("charts/backend/values.yaml", ": login", ": auth"), "hold"),
    "Secret misspelt": (_replaced("tenants/site.yaml", "-login", "-logon"), "hold"),
    "storage off": (_replaced("charts/backend/values.yaml", "true", "false"), "hold"),
    "claim shrinks": (_replaced("clusters/prod/vars.yaml", "2Gi", "1Gi"), "fail"),
    "release deleted": ({"tenants/edge.yaml": None}, "hold"),
}
RENAMED = {"edge": "nginx", "guard": "kyverno", "tenants": "zone", "team-": "crew-"}
THROUGH_VARIABLES = {HOME: "team-${ENV}"}
