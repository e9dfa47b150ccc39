"""Fleets with HelmReleases and outside sources."""

from ci_bot.core.config.sources import SourceSettings
from tests.support.hosts import chart_files
from tests.support.repos import manifest
from tests.support.reviews import fleet, reviewed

SOURCES = "source.toolkit.fluxcd.io/v1"
OWN = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
CONFIG = """apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting | quote }}
"""


def online(base, change, sources=None, **options):
    """A review that may reach loopback hosts by their address, so it looks up no name."""
    settings = SourceSettings(allow=("http://127.0.0.1:*",), attempts=1, **sources or {})
    return reviewed(base, change, offline=False, sources=settings, **options)


def release(name="web", chart=None, **spec):
    """Of the chart in charts/web, unless another is given."""
    if "chartRef" not in spec:
        spec["chart"] = {"spec": {"chart": "./charts/web", "sourceRef": OWN} | (chart or {})}
    spec = {"interval": "10m"} | spec
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "shop", spec=spec)


def from_repository(version, name="web", **spec):
    reference = {"kind": "HelmRepository", "name": "charts"}
    return release(name, {"chart": name, "version": version, "sourceRef": reference}, **spec)


def source(kind, name, url, namespace="shop", **spec):
    return manifest(SOURCES, kind, name, namespace, spec={"interval": "1m", "url": url} | spec)


def greeter(greeting="hello", **fields):
    fields.setdefault("templates", {"config.yaml": CONFIG})
    return chart_files(values=f"greeting: {greeting}\n", **fields)


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


def own_chart(files=None, **spec):
    """A fleet with one release of a chart that lies in the repository."""
    return fleet() | under("charts/web", files or greeter()) | {"apps/web.yaml": release(**spec)}


def change_of(report, name):
    [change] = [each for each in report.changes if each.object == name]
    return change


def notices(report, *rules):
    return [each for each in report.findings if each.rule in rules]
