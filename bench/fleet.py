"""A synthetic fleet of any size, with a branch for each change that is measured."""

from tests.support.repos import Repo

ENVIRONMENTS = ["dev", "test", "staging", "prod"]
KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"

SYNC = """\
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: flux-system
  namespace: flux-system
spec:
  interval: 1m
  ref:
    branch: main
  url: https://git.example.com/team/fleet.git
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: flux-system
  namespace: flux-system
spec:
  interval: 10m
  path: ./clusters/{cluster}
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
"""
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-settings
  namespace: flux-system
data:
  CLUSTER: {cluster}
  DOMAIN: {cluster}.example.com
"""
FLUX_APP = """\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: {app}
  namespace: flux-system
spec:
  interval: 10m
  path: ./apps/{app}/{environment}
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  postBuild:
    substituteFrom:
      - kind: ConfigMap
        name: cluster-settings
"""
WORKLOAD = """\
apiVersion: v1
kind: Namespace
metadata:
  name: {app}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {app}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {app}
spec:
  replicas: 1
  selector:
    matchLabels:
      app: {app}
  template:
    metadata:
      labels:
        app: {app}
    spec:
      serviceAccountName: {app}
      containers:
        - name: app
          image: registry.example.com/{app}:1.0.0
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: CLUSTER
              value: ${{CLUSTER}}
          envFrom:
            - configMapRef:
                name: {app}
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
---
apiVersion: v1
kind: Service
metadata:
  name: {app}
spec:
  selector:
    app: {app}
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {app}
spec:
  rules:
    - host: {app}.${{DOMAIN}}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {app}
                port:
                  name: http
"""
BASE = (
    KUSTOMIZATION
    + """\
resources:
  - workload.yaml
configMapGenerator:
  - name: {app}
    envs:
      - settings.env
"""
)
OVERLAY = (
    KUSTOMIZATION
    + """\
namespace: {app}
resources:
  - ../base
components:
  - ../../../components/common
patches:
  - path: scale.yaml
"""
)
SCALE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {app}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: app
          env:
            - name: ENVIRONMENT
              value: {environment}
"""
COMPONENT = """\
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      team: platform
"""
BRANCHES = {
    "one-overlay": ("apps/app-000/dev/scale.yaml", "replicas: 2", "replicas: 3"),
    "warm-up": ("apps/app-000/dev/scale.yaml", "replicas: 2", "replicas: 4"),
    "one-cluster": ("clusters/dev-00/settings.yaml", "example.com", "example.org"),
    "everything": ("components/common/kustomization.yaml", "platform", "core"),
    "docs-only": ("README.md", "Fleet", "Our fleet"),
}


def fleet(cluster_count: int, app_count: int) -> dict[str, str]:
    files = {"README.md": "# Fleet\n", "components/common/kustomization.yaml": COMPONENT}
    apps = [f"app-{number:03}" for number in range(app_count)]
    for app in apps:
        files[f"apps/{app}/base/workload.yaml"] = WORKLOAD.format(app=app)
        files[f"apps/{app}/base/kustomization.yaml"] = BASE.format(app=app)
        files[f"apps/{app}/base/settings.env"] = f"NAME={app}\nLOG_LEVEL=info\n"
        for environment in ENVIRONMENTS:
            folder = f"apps/{app}/{environment}"
            files[f"{folder}/kustomization.yaml"] = OVERLAY.format(app=app)
            files[f"{folder}/scale.yaml"] = SCALE.format(app=app, environment=environment)
    for number in range(cluster_count):
        region, index = divmod(number, len(ENVIRONMENTS))
        environment = ENVIRONMENTS[index]
        cluster = f"{environment}-{region:02}"
        folder = f"clusters/{cluster}"
        files[f"{folder}/flux-system/gotk-sync.yaml"] = SYNC.format(cluster=cluster)
        files[f"{folder}/flux-system/kustomization.yaml"] = (
            KUSTOMIZATION + "resources:\n  - gotk-sync.yaml\n"
        )
        files[f"{folder}/settings.yaml"] = SETTINGS.format(cluster=cluster)
        files[f"{folder}/apps.yaml"] = "---\n".join(
            FLUX_APP.format(app=a, environment=environment) for a in apps
        )
    return files


def write(folder, clusters=8, apps=40):
    repo, files = Repo(folder), fleet(clusters, apps)
    repo.commit(files)
    for branch, (name, old, new) in BRANCHES.items():
        repo.git("switch", "--create", branch, "main")
        repo.commit({name: files[name].replace(old, new)})
    repo.git("switch", "main")
    return repo
