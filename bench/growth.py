"""Changes of one shape in several sizes, to see that cost grows no faster than the input."""

import random

from tests.support.repos import Repo, config_map, flux_kustomization, git_repository, manifest

ROOT = {
    "clusters/prod/flux-system/gotk-sync.yaml": "---\n".join(
        [git_repository(), flux_kustomization("flux-system", "./clusters/prod")]
    ),
    "clusters/prod/apps.yaml": flux_kustomization("apps", "./apps"),
}
_LINE_BYTES = 20
_GATEWAY_API = "gateway.networking.k8s.io/v1"
_SERVICE = """\
apiVersion: v1
kind: Service
metadata:
  name: app-{number}
  namespace: default
spec:
  {field}: ClusterIP
  ports: [{{port: 80}}]
"""


def write(folder, before, after):
    """With the branch `change`."""
    repo = Repo(folder)
    repo.commit(ROOT | before)
    repo.git("switch", "--create", "change")
    repo.commit(after)
    repo.git("switch", "main")
    return repo


def edited_config_map(kilobytes):
    """Every tenth line is edited, and lines repeat, which is hardest for a diff."""
    chance = random.Random(kilobytes)
    count = kilobytes * 1000 // _LINE_BYTES
    old = [f"setting = {chance.randrange(count // 4):09}" for _ in range(count)]
    new = [line if number % 10 else f"{line}0" for number, line in enumerate(old)]
    header = config_map("large", text="TEXT").removesuffix("TEXT\n")
    return [
        {"apps/large.yaml": f"{header}|\n" + "".join(f"    {line}\n" for line in lines)}
        for lines in (old, new)
    ]


def misspelt_fields(count):
    """Each is a warning."""
    return [
        {
            "apps/all.yaml": "---\n".join(
                _SERVICE.format(number=n, field=field) for n in range(count)
            )
        }
        for field in ("type", "tpye")
    ]


def misspelt_references(count):
    """Each has a fix to prove."""

    def app(number, wanted):
        source = {"configMapRef": {"name": f"{wanted}-{number}"}}
        spec = {"containers": [{"name": "main", "image": "app:1", "envFrom": [source]}]}
        pod = manifest("v1", "Pod", f"app-{number}", "default", spec=spec)
        return f"{pod}---\n{config_map(f'settings-{number}')}"

    return [
        {f"apps/app-{number}.yaml": app(number, wanted) for number in range(count)}
        for wanted in ("settings", "setings")
    ]


def moved_routes(count):
    def app(number, domain):
        rules = [{"backendRefs": [{"name": f"app-{number}", "port": 80}]}]
        spec = {"parentRefs": [{"name": "edge"}], "hostnames": [f"app-{number}.{domain}"]}
        route = manifest(
            _GATEWAY_API, "HTTPRoute", f"app-{number}", "default", spec=spec | {"rules": rules}
        )
        return f"{route}---\n{_SERVICE.format(number=number, field='type')}"

    listeners = [{"name": "http", "port": 80, "protocol": "HTTP"}]
    spec = {"gatewayClassName": "edge", "listeners": listeners}
    gateway = {"apps/edge.yaml": manifest(_GATEWAY_API, "Gateway", "edge", "default", spec=spec)}
    return [
        gateway | {f"apps/app-{number}.yaml": app(number, domain) for number in range(count)}
        for domain in ("example.com", "example.org")
    ]


def chain(count):
    """Each Kustomization waits for the one before it."""
    links = {"links/all/a.yaml": config_map("link-${NUMBER}")}
    for number in range(count):
        spec = {"postBuild": {"substitute": {"NUMBER": f"n{number}"}}}
        spec |= {"dependsOn": [{"name": f"link-{number - 1}"}]} if number else {}
        links[f"apps/link-{number}.yaml"] = flux_kustomization(
            f"link-{number}", "./links/all", **spec
        )
    return links, {"apps/link-0.yaml": links["apps/link-0.yaml"].replace("10m", "5m")}
