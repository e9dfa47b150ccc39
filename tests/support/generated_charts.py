"""Seeded bumps of charts, each put together from a few things that charts do."""

import random
from dataclasses import dataclass, field

from tests.support.hosts import chart_files

NAME = "{{ .Release.Name }}"


def config(name, data="a: b", metadata=""):
    head = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NAME}-{name}\n  {metadata}\n"
    return f"{head}data:\n  {data}\n"


def workload(kind, name, label="app: web", image="web:1.0"):
    selector = f"selector: {{matchLabels: {{{label}}}}}" if kind == "Deployment" else ""
    policy = "Always" if selector else "Never"
    return f"""apiVersion: {"apps" if selector else "batch"}/v1
kind: {kind}
metadata:
  name: {NAME}-{name}
spec:
  {selector}
  template:
    metadata: {{labels: {{{label}}}}}
    spec:
      restartPolicy: {policy}
      containers: [{{name: main, image: "registry.example.com/{image}"}}]
"""


def crd(group):
    return f"""apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: things.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Thing, plural: things}}
  versions:
    - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}
"""


def when(condition, text):
    return f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n"


def both(text):
    return text, text


_HAS = ".Capabilities.APIVersions.Has"
_HOOK = "annotations: {helm.sh/hook: pre-install}"
_KEEP = "annotations: {helm.sh/resource-policy: keep}"
_JOB = "migrate-{{ .Release.Revision }}"
# A template before and after. GROUP stands for an API group of the chart's own.
HARMLESS = {
    "added": ("", config("added")),
    "dropped": (config("dropped"), ""),
    "kept": (config("kept", metadata=_KEEP), ""),
    "untouched": both(config("untouched")),
    "by-value": both(config("by-value", "a: {{ .Values.word | quote }}")),
    "by-default": both(config("by-default", "a: {{ .Values.colour }}")),
    "switched-off": both(when(".Values.extra", config("switched-off"))),
    "unquoted": (config("unquoted", 'a: "on"'), config("unquoted", "a: on")),
    "empty-map": (config("empty-map"), config("empty-map", metadata="annotations:")),
    "revision": (workload("Job", _JOB), workload("Job", _JOB, image="web:1.1")),
    "install-only": both(when(".Release.IsInstall", config("install-only"))),
    "upgrade-only": both(when(".Release.IsUpgrade", config("upgrade-only"))),
    "image": (workload("Deployment", "image"), workload("Deployment", "image", image="web:1.1")),
    "now-a-hook": (config("now-a-hook"), config("now-a-hook", metadata=_HOOK)),
    "old-api": ("", when(f'{_HAS} (printf "policy/%s" "v1beta1")', config("old-api"))),
    "own-api": (
        crd("own.GROUP"),
        crd("own.GROUP")
        + "---\n"
        + when(f'{_HAS} (printf "own.GROUP/v1/%s" "Thing")', config("own-api")),
    ),
    "to-crds": (crd("moved.GROUP"), ""),
}
FATAL = {
    "key-twice": (config("key-twice"), config("key-twice", "a: b\n  a: c")),
    "numeric-key": ("", config("numeric-key", "9000: web")),
    "guard": both(when(".Release.IsUpgrade", '{{ fail "no upgrades" }}\n')),
    "hook-twin": (config("twin"), config("twin") + "---\n" + config("twin", metadata=_HOOK)),
    "selector": (workload("Deployment", "web"), workload("Deployment", "web", "app: site")),
    "same-job": (workload("Job", "job"), workload("Job", "job", image="web:1.1")),
}


@dataclass
class Bump:
    name: str
    parts: list
    preserves_values: bool
    values: list = field(default_factory=list)

    def files(self, side):
        """Side 0 is the old version, and 1 the new."""
        group = f"{self.name}.example.com"
        texts = {part: (HARMLESS | FATAL)[part][side] for part in ("untouched", *self.parts)}
        templates = {f"{p}.yaml": text.replace("GROUP", group) for p, text in texts.items() if text}
        files = chart_files("web", f"1.{side}.0", templates, f"colour: {('red', 'blue')[side]}\n")
        if side and "to-crds" in self.parts:
            files["crds/things.yaml"] = crd(f"moved.{group}")
        return files


def bumps(seed, number):
    """Of ten, six have one part that fails, and the other four all harmless ones between them."""
    chance = random.Random(seed)
    for index in range(number):
        place = index % (len(FATAL) + 4)
        if place == 0:
            harmless = chance.sample(list(HARMLESS), len(HARMLESS))
        parts = harmless[place::4]
        if place >= 4:
            parts = [list(FATAL)[place - 4], *chance.sample(harmless, 2)]
        elif place == 3:
            parts += ["by-default", "switched-off"]
        values = [{"word": "one", "extra": True}, {"word": chance.choice(["one", "two", "1.10"])}]
        yield Bump(f"web{index}", parts, place == 3, values)
