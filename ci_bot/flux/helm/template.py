"""Runs `helm template`, once for equal input."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import cached_property

from ci_bot.core.git.blobs import refuse_oversize
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json
from ci_bot.core.text import printable
from ci_bot.core.tools import confine
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.programs import HELM
from ci_bot.core.tools.runner import run_confined
from ci_bot.core.tools.scratch import staged
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.helm.failures import HelmFailure, read_failure

_SEPARATOR = re.compile(r"(?m)^---(?: .*)?\n")
_BEYOND_THE_SCHEMA = re.compile(
    r'"\$\w*[rR]ef": "(?!#)|"\$schema": "(?!https?://json-schema\.org/)'
)
_SOURCE = re.compile(r"# Source: (.*)\n")


@dataclass(frozen=True)
class Job:
    chart: Tree
    values: Json
    name: str = "release"
    namespace: str = "default"
    kubernetes_version: str = ""
    api_versions: tuple[str, ...] = ()
    crds: bool = False
    hooks: bool = True
    schema: bool = True
    # Tells two runs of the same input apart, to see what is random.
    run: int = 1

    @property
    def arguments(self) -> list[str]:
        switches = {
            "--include-crds": self.crds,
            "--no-hooks": not self.hooks,
            "--skip-schema-validation": not self.schema,
            f"--kube-version={self.kubernetes_version}": self.kubernetes_version,
            f"--api-versions={','.join(self.api_versions)}": self.api_versions,
        }
        arguments = [
            *("template", "--skip-tests", "--values=values.json", f"--namespace={self.namespace}"),
            *(switch for switch, wanted in switches.items() if wanted),
            *("--", self.name, "./chart"),
        ]
        return list(map(printable, arguments))

    @cached_property
    def digest(self) -> str:
        parts = self.arguments, self.run, as_json(self.values), sorted(self.chart.files.items())
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


@dataclass(frozen=True)
class TemplateOutput:
    template: str  # as helm names it: web/templates/service.yaml
    text: str

    @property
    def from_crds_folder(self) -> bool:
        return "/crds/" in self.template and "/templates/" not in self.template


def template(job: Job) -> list[TemplateOutput] | HelmFailure:
    """Raises `ToolStopped` if helm gives no verdict."""
    cache, key = Cache("charts-1"), HELM.identity() + job.digest
    if (entry := cache.get(key)) is None:
        entry = json.dumps(_run(job)).encode()
        cache.put(key, entry)
    ok, output = json.loads(entry)
    if ok:
        return _documents(output)
    failure = read_failure(output)
    return template(replace(job, schema=False)) if failure.needs_network and job.schema else failure


def _run(job: Job) -> tuple[bool, str]:
    job.chart.blobs.load(job.chart.files.values())
    files = {path: job.chart.read(path) for path in job.chart.files}
    refuse_oversize(files)
    if not confine.landlock_version() and any(map(_may_name_a_file, files.items())):
        job = replace(job, schema=False)
    files = {f"chart/{path}": content for path, content in files.items()}
    files["values.json"] = as_json(job.values).encode(errors="replace")
    with staged("helm", files) as folder:
        home = {"HOME": str(folder)}
        outcome = run_confined(HELM.path(), job.arguments, folder, environment=home)
    return outcome.ok, outcome.stdout if outcome.ok else outcome.stderr.replace(f"{folder}/", "")


def _may_name_a_file(file: tuple[str, bytes]) -> bool:
    """helm follows a schema's references to any file of this machine."""
    path, content = file
    if not path.endswith("values.schema.json"):
        return path.endswith(".tgz")
    try:
        return bool(_BEYOND_THE_SCHEMA.search(json.dumps(json.loads(content))))
    except (ValueError, RecursionError):
        return True


def _documents(output: str) -> list[TemplateOutput]:
    documents = []
    source = ""
    for text in _SEPARATOR.split(output):
        # A file in crds/ is named only once, however many documents it has.
        if named := _SOURCE.match(text):
            source, text = named[1], text[named.end() :]
        if text.strip():
            documents.append(TemplateOutput(source, text))
    return documents
