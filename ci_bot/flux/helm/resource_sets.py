"""Renders a ResourceSet of the Flux Operator with helm, whose Go templates have sprig too."""

import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import yaml

from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import unknown
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.scalars import typed
from ci_bot.core.yaml.values import load
from ci_bot.flux.helm.actions import outside_quotes, split_actions, without_quotes
from ci_bot.flux.helm.template import HelmFailure, TemplateJob, template

GROUP = "fluxcd.controlplane.io"
MOST_INPUTS = 10_000

_CHAIN = re.compile(r"(?<![\w.$)])(inputs|\$\w+|)((?:\.[A-Za-z_]\w*)*)(?![\w.])")
_OWN_FUNCTIONS = re.compile(r"(?<![\w.$])(slugify|toYaml|mustToYaml)\b")
_WORD = re.compile(r"(?<![\w.$])[A-Za-z_]\w*")
# Go's own words, the operator's four functions, and the repeatable ones of slim-sprig 3.0.
_KNOWN_WORDS = frozenset(
    """block break continue define else end false if nil range template true with
    and call eq ge gt html index js le len lt ne not or print printf println slice urlquery
    inputs mustToYaml slugify toYaml
    add add1 adler32sum ago all any append atoi b32dec b32enc b64dec b64enc base biggest cat ceil
    chunk clean coalesce compact concat contains deepEqual default dict dig dir div duration
    durationRound empty ext fail first float64 floor fromJson get has hasKey hasPrefix hasSuffix
    hello indent initial int int64 isAbs join keys kindIs kindOf last list lower max maxf min minf
    mod mul mustAppend mustChunk mustCompact mustDateModify mustFirst mustFromJson mustHas
    mustInitial mustLast mustPrepend mustPush mustRegexFind mustRegexFindAll mustRegexMatch
    mustRegexReplaceAll mustRegexReplaceAllLiteral mustRegexSplit mustRest mustReverse mustSlice
    mustToDate mustToJson mustToPrettyJson mustToRawJson mustUniq mustWithout must_date_modify
    nindent omit osBase osClean osDir osExt osIsAbs pick pluck plural prepend push quote randInt
    regexFind regexFindAll regexMatch regexQuoteMeta regexReplaceAll regexReplaceAllLiteral
    regexSplit repeat replace rest reverse round seq set sha1sum sha256sum sortAlpha split
    splitList splitn squote sub substr ternary title toDate toDecimal toJson toPrettyJson toRawJson
    toString toStrings trim trimAll trimPrefix trimSuffix trimall trunc tuple typeIs typeIsLike
    typeOf uniq unixEpoch unset until untilStep upper urlJoin urlParse values without""".split()
)
_NAMED_TEMPLATE = re.compile(r"<<-?\s*(define|block)")
_FILES = {
    "Chart.yaml": "apiVersion: v2\nname: set\nversion: 1.0.0\n",
    "templates/_functions.tpl": r"""
{{- define "toYaml" }}{{ toYaml . }}{{ "\n" }}{{ end }}
{{- define "mustToYaml" }}{{ include "toYaml" . }}{{ end }}
{{- define "slugify" }}
  {{- $text := lower . | replace "&" "and" | replace "@" "at" | replace "'" "" | replace "\"" "" }}
  {{- $slug := regexReplaceAll "[^a-z0-9_]+" $text "-" | trimAll "-_" }}
  {{- if le (len $slug) 63 }}{{ $slug }}
  {{- else }}{{ regexReplaceAll "-[^-]*$" (trunc 64 $slug) "" | trunc 63 }}{{ end }}
{{- end }}""",
    "templates/all.yaml": """
{{- $texts := list }}
{{- range $number := until (int .Values.templates) }}
  {{- range $.Values.inputs }}
    {{- $texts = append $texts (include (printf "set/templates/_%d.tpl" $number) (deepCopy .)) }}
  {{- end }}
{{- end }}
texts: {{ toJson $texts }}""",
}


@struct
class RenderedTemplate:
    """What one template gave for one input."""

    field: FieldPath  # where the template is written
    text: str


@struct
class TemplateFailure:
    field: FieldPath
    line: int  # in the template's text
    problem: str
    # The fault may be ours: the template uses something that helm's engine does differently.
    unsupported: bool = False


def is_disabled(data: Json) -> bool:
    """The operator then neither applies nor deletes what the ResourceSet makes."""
    return text_at(data, "metadata", "annotations", f"{GROUP}/reconcile").lower() == "disabled"


def combined_inputs(resource_set: Json, providers: Sequence[Json]) -> list[Json]:
    """`providers` are the static ones that `inputsFrom` names."""
    groups = [(resource_set, list_at(resource_set, "spec", "inputs"))]
    groups += [(each, [map_at(each, "spec", "defaultValues")]) for each in providers]
    named = [(owner, _described(owner, inputs)) for owner, inputs in groups if inputs]
    if text_at(resource_set, "spec", "inputStrategy", "name") != "Permute" or not named:
        return [each for _, inputs in named for each in inputs]
    # The set counts as a provider itself, and an empty one leaves no permutation.
    strategy = map_at(resource_set, "spec", "inputStrategy")
    if strategy.get("includeEmptyProviders") is True and len(named) < len(groups):
        return []
    keys = ["_".join(re.findall("[a-z0-9]+", text_at(o, "metadata", "name"))) for o, _ in named]
    combined = []
    for choice in itertools.product(*(enumerate(inputs) for _, inputs in named)):
        pairs = list(zip(keys, choice, strict=True))
        label = "/".join(f"{key}={number}" for key, (number, _) in pairs)
        scoped: Json = {key: each for key, (_, each) in pairs}
        combined.append(scoped | {"id": str(zlib.adler32(label.encode()))})
    return combined


def render(resource_set: Json, inputs: list[Json]) -> list[RenderedTemplate] | TemplateFailure:
    templates = dict(_templates(resource_set))
    fields, inputs = list(templates), inputs or [{}]
    files = dict(_FILES)
    for number, (field, text) in enumerate(templates.items()):
        if "<<" in (rest := split_actions(text, "<<", ">>")[-1]):
            line = text.count("\n") - rest.partition("<<")[2].count("\n") + 1
            return TemplateFailure(field, line, "unclosed action")
        if undefined := next(_undefined_functions(text), None):
            return TemplateFailure(field, undefined[0], f'function "{undefined[1]}" not defined')
        files[f"templates/_{number}.tpl"] = _translated(text, f"set/templates/_{number}.tpl")
    result = template(TemplateJob(Tree.of(files), {"templates": len(fields), "inputs": inputs}))
    if isinstance(result, HelmFailure):
        own = [(re.search(r"_(\d+)\.tpl", name), line) for name, line in result.places]
        number, line = next(((int(n[1]), line) for n, line in own if n), (0, 1))
        # A named template has no way to our inputs.
        ours = _NAMED_TEMPLATE.search("".join(templates.values()))
        problem = re.sub(r"^set/templates/\S+ ", "", result.problem)
        return TemplateFailure(fields[number], line, problem, bool(ours))
    texts = list_at(load(result[0].text), "texts")
    return [
        RenderedTemplate(fields[number // len(inputs)], text) for number, text in enumerate(texts)
    ]


def _described(owner: Json, inputs: list[Json]) -> list[Json]:
    provider = {key: text_at(owner, key) for key in ("apiVersion", "kind")}
    provider |= {key: text_at(owner, "metadata", key) for key in ("name", "namespace")}
    name = re.sub(r"\W", "_", provider["name"])
    return [
        {"id": unknown(f"id_{name}_{number}")} | map_at(each) | {"provider": provider}
        for number, each in enumerate(inputs)
    ]


def _templates(resource_set: Json) -> Iterator[tuple[FieldPath, str]]:
    steps = range(len(list_at(resource_set, "spec", "steps")))
    holders: list[FieldPath] = [("spec",), *(("spec", "steps", number) for number in steps)]
    for holder in holders:
        for number, resource in enumerate(list_at(resource_set, *holder, "resources")):
            text = yaml.dump(resource, Dumper=_GoDumper, width=1 << 30, allow_unicode=True)
            yield (*holder, "resources", number), text
        if value_at(resource_set, *holder, "resourcesTemplate"):
            field = (*holder, "resourcesTemplate")
            yield field, text_at(resource_set, *field)


class _GoDumper(yaml.SafeDumper):
    """Quotes as the operator does, which decides what type an input gets."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, value: str) -> yaml.ScalarNode:
        style = "|" if "\n" in value else None if isinstance(typed(value), str) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)


_GoDumper.add_representer(str, _GoDumper.text)


def _undefined_functions(text: str) -> Iterator[tuple[int, str]]:
    """Each with its line. Helm has many that the operator lacks."""
    line = 1
    for number, piece in enumerate(split_actions(text, "<<", ">>")):
        words = _WORD.findall(without_quotes(piece)) if number % 2 else []
        yield from ((line, word) for word in words if word not in _KNOWN_WORDS)
        line += piece.count("\n")


def _translated(text: str, file: str) -> str:
    """With helm's delimiters, and every line where it was."""
    translated, line = [], 1
    for number, piece in enumerate(split_actions(text, "<<", ">>")):
        if number % 2:
            code = outside_quotes(piece, partial(_translated_code, place=f"{file}:{line}"))
            translated.append(f"{{{{{code}}}}}")
        else:
            translated.append(piece.replace("{", '{{"{"}}'))
        line += piece.count("\n")
    # The operator's dot holds nothing. A named template cannot be defined inside `range`.
    if not _NAMED_TEMPLATE.search(text):
        translated = ["{{ range list dict }}", *translated, "{{ end }}"]
    return "".join(translated)


def _translated_code(code: str, place: str) -> str:
    strict = _CHAIN.sub(partial(_strict_chain, place=place), code)
    return _OWN_FUNCTIONS.sub(r'include "\1"', strict)


def _strict_chain(chain: re.Match[str], place: str) -> str:
    """The operator fails on a key that a map lacks, where helm gives nothing."""
    reached = "$" if chain[1] == "inputs" else chain[1]
    if chain[1] != "inputs" and chain[2].endswith(".Format"):  # a date's method takes an argument
        return chain[0]
    checks = []
    for key in chain[2].split(".")[1:]:
        # For `fail`, helm names only the outermost template, so the message carries the place.
        holder, failure = reached or ".", f'(fail `{place} map has no entry for key "{key}"`)'
        checks.append(f'(or (not (kindIs "map" {holder})) (hasKey {holder} "{key}") {failure})')
        reached += f".{key}"
    return f"(and {' '.join(checks)} {reached})" if checks else reached
