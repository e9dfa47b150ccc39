"""A synthetic fleet of HelmReleases, with a branch for each change that is measured.

Its shape is that of public fleets: many apps on one chart, and four operators whose charts carry
about 10 MB of CRDs, under names that do not resemble their API groups. The charts are in git.
"""

from tests.support.repos import Repo

# Chart name: API group, and how many CRDs of about 450 KB it has.
OPERATORS = {
    "lookout": ("metrics.example.com", 10),
    "doorway": ("routing.example.com", 8),
    "keeper": ("secrets.example.com", 4),
    "notary": ("certificates.example.com", 2),
}
DESCRIPTION = 3 * (
    "Says how this part of the workload behaves, when it takes effect and what holds if it is left "
    "out. "
)
# A file, a text in it, and its replacement.
IMAGE = ("apps/app-000/release.yaml", "v1.0.0", "v1.1.0")

SOURCE = """\
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec:
  interval: 1m
  ref: {branch: main}
  url: https://git.example.com/team/fleet.git
"""
KUSTOMIZATION = """\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: NAME, namespace: flux-system}
spec:
  interval: 10m
  path: ./PATH
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
"""
RELEASE = """\
apiVersion: v1
kind: Namespace
metadata: {name: NAME}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: NAME, namespace: NAME}
spec:
  interval: 1h
  upgrade: {crds: CreateReplace}
  chart:
    spec:
      chart: ./charts/CHART
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  values:
    image: registry.example.com/NAME:v1.0.0
"""
CUSTOM = """\
apiVersion: metrics.example.com/v1
kind: Item0
metadata: {name: NAME, namespace: NAME}
spec:
  part0:
    group0: {field0: five minutes}
"""
WORKLOAD = """\
{{- range $index := until (int .Values.workloads) }}
{{- $name := printf "%s-%d" $.Release.Name $index }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }} }
spec:
  selector:
    matchLabels: {app: {{ $name }} }
  template:
    metadata:
      labels: {app: {{ $name }} }
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: app
          image: {{ $.Values.image }}
          ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }} }
spec:
  selector: {app: {{ $name }} }
  ports: [{name: http, port: 80, targetPort: http}]
{{- end }}
"""
CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: item{number}s.{group}
spec:
  group: {group}
  names: {{kind: Item{number}, plural: item{number}s}}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
"""
NEW_FIELD = "                paused: {type: boolean}\n"


def fields(levels, indent=16):
    (name, count), pad = levels[0], " " * indent
    inner = (
        f"type: object\n{pad}  properties:\n{fields(levels[1:], indent + 4)}"
        if levels[1:]
        else "type: string\n"
    )
    return "".join(
        f"{pad}{name}{n}:\n{pad}  description: {DESCRIPTION.strip()}\n{pad}  {inner}"
        for n in range(count)
    )


def chart(name, workloads):
    return {
        f"charts/{name}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n",
        f"charts/{name}/values.yaml": f"image: ''\nworkloads: {workloads}\n",
        f"charts/{name}/templates/workload.yaml": WORKLOAD,
    }


def kustomization(name, path):
    return KUSTOMIZATION.replace("NAME", name).replace("PATH", path)


def fleet(cluster_count, app_count):
    files, children = chart("app", 1), []
    schema = fields((("part", 10), ("group", 10), ("field", 10)))
    for name, (group, count) in OPERATORS.items():
        files |= chart(name, 5 * count)
        files |= {
            f"charts/{name}/crds/item{n}.yaml": CRD.format(number=n, group=group) + schema
            for n in range(count)
        }
        files[f"operators/{name}/release.yaml"] = RELEASE.replace("NAME", name).replace(
            "CHART", name
        )
        children.append(kustomization(name, f"operators/{name}") + "  wait: true\n")
    for app in (f"app-{number:03}" for number in range(app_count)):
        files[f"apps/{app}/release.yaml"] = RELEASE.replace("NAME", app).replace("CHART", "app")
        files[f"apps/{app}/item.yaml"] = CUSTOM.replace("NAME", app)
        children.append(kustomization(app, f"apps/{app}") + "  dependsOn: [{name: lookout}]\n")
    for folder in (f"clusters/site-{number:02}" for number in range(cluster_count)):
        files[f"{folder}/flux-system/gotk-sync.yaml"] = (
            f"{SOURCE}---\n{kustomization('flux-system', folder)}"
        )
        files[f"{folder}/children.yaml"] = "---\n".join(children)
    return files


def branches(files):
    def edit(name, old, new):
        return {name: files[name].replace(old, new)}

    bump = edit("charts/lookout/Chart.yaml", "1.0.0", "1.1.0")
    crds = {
        name: text + NEW_FIELD
        for name, text in files.items()
        if name.startswith("charts/lookout/crds/")
    }
    return {
        "image": edit(*IMAGE),
        "warm-up": edit(*IMAGE[:2], "v1.0.1"),
        "custom-resource": edit("apps/app-000/item.yaml", "five", "ten"),
        "operator-labels": bump,
        "operator-crds": bump | crds,
        "shared-chart": edit("charts/app/Chart.yaml", "1.0.0", "1.1.0")
        | edit("charts/app/templates/workload.yaml", "Seconds: 30", "Seconds: 45"),
    }


def write(folder, clusters=2, apps=40):
    repo, files = Repo(folder), fleet(clusters, apps)
    repo.commit(files)
    for branch, edited in branches(files).items():
        repo.git("switch", "--create", branch, "main")
        repo.commit(edited)
    repo.git("switch", "main")
    return repo
