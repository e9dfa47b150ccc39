"""Runs `helm template`, once for equal input, and reads its output or its error."""

import base64
import gzip
import hashlib
import json
import re
from dataclasses import field, replace
from functools import cached_property, lru_cache
from typing import Any

from ci_bot.core.folders import staged
from ci_bot.core.git.blobs import refuse_oversize
from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import unknown
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, map_scalars
from ci_bot.core.structs import struct
from ci_bot.core.text import printable
from ci_bot.core.tools import confine
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.nearest import helm_near
from ci_bot.core.tools.runner import SHORT_GO_RUN, run_confined
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.fetching.archives import pack
from ci_bot.flux.helm.actions import in_actions
from ci_bot.flux.helm.release import integer_settings
from ci_bot.flux.helm.values_schema import is_a_schema, quick_check

_REQUIRED = re.compile(r'(?<![\w.$])required\s+"(?:[^"\\]|\\.)*"')
_PLACE = re.compile(r"(?<![^\s(])([^\s(\"]+/templates/[^\s:\"]+)(?::(\d+))?")
_ACTION = re.compile(r'executing "[^"]*" at <(.*?)>:\s', re.S)
_OWN_MESSAGE = re.compile(r"(?:execution|parse) error (?:at|in) \([^)]*\): (.*)", re.S)
_VIOLATION = re.compile(r"( *)- at '(.*?)': (.*)")
_VALUE = re.compile(r"\.Values((?:\.\w+)+)")
_SCHEMA = "values don't meet the specifications of the schema"
# At the start of a line. With the dashes first, megabytes of CRDs are searched ten times as fast.
_SEPARATOR = re.compile(r"---(?<![^\n]---)(?: .*)?\n")
_BEYOND_THE_SCHEMA = re.compile(
    r'"\$\w*[rR]ef": "(?!#)|"\$schema": "(?!https?://json-schema\.org/)'
)
_REVISION = re.compile(r"(?<![\w$.)])[\w$.]*\.Release\.Revision\b")
_ABOUT_THE_ACTION = ("IsUpgrade", "IsInstall", ".Revision")
_VALUES_TEMPLATE = f"templates/{'z/' * 16}ci-bot-values.yaml"
_PRINTED_VALUES = re.compile(rf"---\n# Source: [^\n/]+/{_VALUES_TEMPLATE}\nvalues: (\S+)\n")
_SOURCE = re.compile(r"# Source: (.*)\n")


@struct
class ValuesViolation:
    chart: str
    path: FieldPath  # in that chart's values
    problem: str
    # It is part of a choice or a condition, which other values may decide.
    conditional: bool = field(default=False, compare=False)


@struct
class HelmFailure:
    problem: str
    # The templates that were running, outermost first, as helm names them, each with a line.
    places: tuple[tuple[str, int], ...] = ()
    # The action that failed, such as `.Values.image.tag`.
    action: str = ""
    violations: tuple[ValuesViolation, ...] = ()
    # The template fails whatever the values are.
    is_syntax_error: bool = False

    @property
    def needs_network(self) -> bool:
        """A values.schema.json may refer to a URL, which a confined helm cannot load."""
        return "failing loading" in self.problem or "HTTP request failed" in self.problem


def read_failure(stderr: str) -> HelmFailure:
    text = stderr[max(0, stderr.find("Error: ")) :].removeprefix("Error: ")
    text = text.partition("\nUse --debug flag")[0].strip()
    if text.startswith(_SCHEMA) and (violations := _violations(text)):
        return HelmFailure("the values do not fit `values.schema.json`", violations=violations)
    places = tuple((found[1], int(found[2] or 0)) for found in _PLACE.finditer(text))
    actions = list(_ACTION.finditer(text))
    syntax = text.startswith("parse error")
    if own := _OWN_MESSAGE.match(text):
        text = own[1]
    elif actions:
        text = text[actions[-1].end() :]
    elif text.startswith("YAML parse error"):
        text = "its output is not valid YAML: " + text.partition(": ")[2].rpartition("JSON: ")[2]
    return HelmFailure(
        " ".join(text.split()), places, actions[-1][1] if actions else "", (), syntax
    )


def values_in(template_text: str) -> list[FieldPath]:
    """The values that a piece of a template names."""
    return [tuple(path.split(".")[1:]) for path in _VALUE.findall(template_text)]


def _in_todays_form(line: str) -> str:
    """Up to 3.18.4, Helm has another library for schemas, with other words."""
    if _VIOLATION.fullmatch(line) or not (old := re.fullmatch(r"- (\S+): (.*)", line)):
        return line
    path = "" if old[1] == "(root)" else "/" + old[1].replace(".", "/")
    extra = re.fullmatch("Additional property (.*) is not allowed", old[2])
    return f"- at '{path}': " + (
        f"additional properties '{extra[1]}' not allowed" if extra else old[2]
    )


def _violations(text: str) -> tuple[ValuesViolation, ...]:
    found: dict[tuple[str, FieldPath], list[str]] = {}
    chart = ""
    lines = list(map(_in_todays_form, text.split("\n")[1:]))
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not (entry := _VIOLATION.fullmatch(line)):
            chart = line.removesuffix(":") if line.endswith(":") else chart
            continue
        inner = _VIOLATION.fullmatch(following)
        if inner and len(inner[1]) > len(entry[1]):
            continue  # only a heading for those below
        steps = (step.replace("~1", "/").replace("~0", "~") for step in entry[2].split("/")[1:])
        path: FieldPath = tuple(int(step) if step.isdecimal() else step for step in steps)
        if extra := re.fullmatch(r"additional properties (.*) not allowed", entry[3]):
            for name in re.findall(r"'(.*?)'", extra[1]):
                found[chart, (*path, name)] = ["the chart has no such value"]
        else:
            found.setdefault((chart, path), []).append(entry[3])
    return tuple(
        ValuesViolation(chart, path, "; ".join(sorted(set(problems))), "Of' failed" in text)
        for (chart, path), problems in sorted(found.items(), key=repr)
    )


@struct
class TemplateJob:
    chart: Tree
    values: Json
    name: str = "release"
    namespace: str = "default"
    kubernetes_version: str = ""
    api_versions: tuple[str, ...] = ()
    crds: bool = False
    schema: bool = True
    upgrade: bool = False
    # The version that the cluster's Flux embeds.
    helm: tuple[int, int] = (4, 2)
    # Tells two runs of the same input apart, to see what is random.
    run: int = 1

    @property
    def arguments(self) -> list[str]:
        switches = {
            "--include-crds": self.crds,
            "--is-upgrade": self.upgrade,
            f"--kube-version={self.kubernetes_version}": self.kubernetes_version,
        }
        arguments = [
            *("template", "--values=values.json", f"--namespace={self.namespace}"),
            *(switch for switch, wanted in switches.items() if wanted),
            *(f"--api-versions={each}" for each in self.api_versions),
            *(f"--set={each}" for each in integer_settings(self.values)),
            *("--", self.name, "./chart.tgz"),
        ]
        return list(map(printable, arguments))

    @cached_property
    def digest(self) -> str:
        how = self.arguments, self.schema, self.helm, self.run
        parts = how, as_json(self.values), _digest_of(self.chart)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def without_schema(job: TemplateJob) -> TemplateJob:
    """A large values.schema.json takes most of a run. Without one, it stays the same job."""
    has_one = job.chart.ending_in("values.schema.json", ".tgz")
    return replace(job, schema=False) if has_one else job


def tells_upgrades_apart(chart: Tree, values: Json) -> bool:
    """If not, an upgrade gives what an install gives, and one run serves both."""
    files, written = _with_actions(chart), ascii(values)
    return any(word in written or any(chart.containing(word, files)) for word in _ABOUT_THE_ACTION)


def as_upgrade(job: TemplateJob) -> TemplateJob:
    """helm has no flag for the revision, so the chart is made to count one up."""

    def counted_up(text: Any) -> Any:
        if not isinstance(text, str) or ".Release.Revision" not in text:
            return text
        return in_actions(text, _REVISION, r"(int (add1 \g<0>))")

    paths = job.chart.containing(".Release.Revision", _with_actions(job.chart))
    chart = job.chart.with_files({path: counted_up(job.chart.text(path)) for path in paths})
    return replace(job, chart=chart, values=map_scalars(job.values, counted_up), upgrade=True)


def without_requirements(job: TemplateJob) -> TemplateJob:
    """Each value that the chart insists on, and does not get, is an unknown one."""
    chart, stand_in = job.chart, f'default "{unknown("required")}"'
    paths = chart.containing("required", _with_actions(chart))
    texts = {path: _REQUIRED.sub(stand_in, chart.text(path)) for path in paths}
    return replace(job, chart=chart.with_files(texts))


def _with_actions(chart: Tree) -> list[str]:
    """Many charts run their values as templates too."""
    return [p for p in chart.files if "/templates/" in f"/{p}" or p.endswith("values.yaml")]


@struct
class TemplateOutput:
    template: str  # as helm names it: web/templates/service.yaml
    text: str

    @property
    def from_crds_folder(self) -> bool:
        return "/crds/" in self.template and "/templates/" not in self.template


def template(job: TemplateJob, shortcuts: bool = True) -> list[TemplateOutput] | HelmFailure:
    """Raises `ToolStopped` if helm gives no verdict."""
    cache, key = Cache("charts-2"), helm_near(job.helm).identity() + job.digest
    if not shortcuts or (entry := cache.get(key)) is None:
        ok, output = (shortcuts and _with_the_schema_checked_here(job)) or _run(job)
        cache.put(key, entry := bytes([ok]) + output.encode())
    ok, output = bool(entry[0]), entry[1:].decode()
    if ok:
        return _documents(output)
    failure = read_failure(output)
    if failure.needs_network and job.schema:
        return template(replace(job, schema=False), shortcuts)
    return failure


def _with_the_schema_checked_here(job: TemplateJob) -> tuple[bool, str] | None:
    """helm takes as long to compile a large schema as for all else. It need only word a refusal."""
    if not job.schema or not (fits := quick_check(job.chart)):
        return None
    ok, output = _run(replace(job, chart=_printing_its_values(job.chart), schema=False))
    found = _PRINTED_VALUES.search(output) if ok else None
    if not found or not fits(json.loads(base64.b64decode(found[1]))):
        return None
    return ok, output[: found.start()] + output[found.end() :]


@memoized
def _printing_its_values(chart: Tree) -> Tree:
    """With all defaults, as helm has merged them. The deepest template runs before any can edit."""
    return chart.with_files({_VALUES_TEMPLATE: "values: {{ toJson .Values | b64enc }}"})


@memoized
def _digest_of(chart: Tree) -> str:
    return hashlib.sha256(ascii(sorted(chart.files.items())).encode()).hexdigest()


@lru_cache(maxsize=8)
def _packed(chart: Tree, with_schemas: bool) -> bytes:
    """As helm-controller gets it. To write each file would take longer than helm's run."""
    chart.blobs.load(chart.files.values())
    files = {path: chart.read(path) for path in chart.files}
    refuse_oversize(files)
    is_unsafe = not confine.landlock_version() and any(map(_may_name_a_file, files.items()))
    if is_unsafe or not with_schemas:
        files = {path: text for path, text in files.items() if not is_a_schema(path)}
    archive = pack({f"chart/{path}": content for path, content in files.items()})
    return gzip.compress(archive, compresslevel=0)


def _run(job: TemplateJob) -> tuple[bool, str]:
    inputs = {
        "chart.tgz": _packed(job.chart, job.schema),
        "values.json": as_json(job.values).encode(errors="replace"),
    }
    with staged("helm", inputs) as folder:
        home = {"HOME": str(folder)}
        outcome = run_confined(
            helm_near(job.helm).path(), job.arguments, folder, environment=home | SHORT_GO_RUN
        )
    return outcome.ok, outcome.stdout if outcome.ok else outcome.stderr.replace(f"{folder}/", "")


def _may_name_a_file(file: tuple[str, bytes]) -> bool:
    """helm follows a schema's references to any file of this machine."""
    path, content = file
    if not is_a_schema(path):
        return False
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
