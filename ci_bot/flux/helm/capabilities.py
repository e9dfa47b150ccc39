"""The API versions that a chart is told the cluster has."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, list_at
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.helm.actions import in_actions, templates_of
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.catalog import Version
from ci_bot.kube.schemas.served import not_yet_removed

_GROUP = r"[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_VERSION = r"v\d+(?:(?:alpha|beta)\d+)?"
_WHOLE_NAME = re.compile(rf"(?<![\w./-])({_GROUP})/({_VERSION})(?:/(\w+))?(?![\w/])")
# A name that the template may complete: "a.io/v1/%s", "a.io/%s", "a.io".
_START = re.compile(
    rf'["`]({_GROUP}(?=/)|[a-z0-9.-]+\.(?:io|com|org|net|dev|sh))'
    rf'(?:/(?:({_VERSION})|%[sv])?(?:/(?:(\w+)|%[sv])?)?)?["`]'
)
_A_VERSION = re.compile(rf'"({_VERSION})"')
_A_KIND = re.compile(r'"([A-Z]\w+)"')
_QUESTION = re.compile(r"(?<![\w$.)])[\w$.]*\.APIVersions\.Has\b")
_COMPUTED_QUESTION = re.compile(r'APIVersions(?!\.Has\s+")')
_MOST_NAMES = 2000  # they go on helm's command line
_LIST = "ci-bot.api-versions"


class Api(NamedTuple):
    group: str
    version: str
    kind: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, self))


def served_by(crd: Json) -> list[Api]:
    group, kind = catalog.defined_kind(crd)
    apis = (Api(group, v, each) for v in catalog.served_versions(crd) for each in ("", kind))
    return [each for each in apis if re.fullmatch(r"[\w./-]{1,400}", str(each))]  # or it is invalid


def _built_in(running: Version | None) -> Iterator[Api]:
    """Of the betas, only the old ones were on by default, until they were removed."""
    for group, kinds in catalog.built_in_kinds().items():
        for kind, versions in kinds.items():
            yield from (Api(group, each, kind) for each in versions if each[1:].isdigit())
    yield from (Api(*each) for each in not_yet_removed(running))


def _built_in_among(listed: Json) -> Iterator[Api]:
    for name in listed:
        group, _, version = name.rpartition("/")
        if group in catalog.built_in_kinds():
            yield from (Api(group, version, str(kind)) for kind in list_at(listed, name))


class CapabilityQueries:
    """What a chart may ask through `.Capabilities.APIVersions`, so that only that is looked up."""

    def __init__(self, chart: Tree) -> None:
        self._chart = chart
        self._texts = {p: t for p, t in templates_of(chart).items() if _asks(t)}

    def custom(self, values: Json) -> set[Api]:
        """Those that Kubernetes does not bring. Where it computes a name, there are too many."""
        computing = [text for text in self._texts.values() if _COMPUTED_QUESTION.search(text)]
        texts = list(self._texts.values())
        if computing:
            helpers = self._chart.ending_in(".tpl", "values.yaml")
            texts += [as_json(values), *map(self._chart.text, helpers)]
        named = chain(*map(_named_in, texts), *map(_completed_in, computing))
        custom = (each for each in named if each.group not in catalog.built_in_kinds())
        return set(islice(custom, _MOST_NAMES))

    def served(
        self, running: Version | None, custom: set[Api], listed: Json | None = None
    ) -> tuple[str, ...]:
        """As the API server lists them: each version by itself, and with each of its kinds.

        `listed` has the kinds of each API version, where a snapshot shows them.
        """
        if not self._texts:
            return ()
        built_in = _names(_built_in_among(listed)) if listed else _built_in_names(running)
        return tuple(sorted(built_in | _names(custom)))

    def answered_from(self, served: Sequence[str]) -> Tree:
        """helm claims versions that no cluster serves any more, and has no flag to take one away.

        So the chart's questions are put to a list of ours.
        """
        return _answered_from(self._chart, tuple(served))


@memoized
def _answered_from(chart: Tree, served: tuple[str, ...]) -> Tree:
    asking = f'hasKey (include "{_LIST}" 0 | fromJson)'
    files = {
        path: in_actions(text, _QUESTION, asking)
        for path, text in templates_of(chart).items()
        if ".APIVersions.Has" in text
    }
    if not files:
        return chart
    answers = as_json(as_json(dict.fromkeys(served, True)))
    helper = f'{{{{ define "{_LIST}" }}}}{{{{ {answers} }}}}{{{{ end }}}}'
    return chart.with_files(files | {f"templates/_{_LIST}.tpl": helper})


def _names(apis: Iterable[Api]) -> frozenset[str]:
    return frozenset(str(one) for each in apis for one in (each, Api(each.group, each.version)))


@memoized
def _built_in_names(running: Version | None) -> frozenset[str]:
    return _names(_built_in(running))


@memoized
def _asks(text: str) -> bool:
    return "apiversions" in text.lower()


@memoized
def _named_in(text: str) -> list[Api]:
    lines = (line for line in text.split("\n") if "/v" in line)
    return [Api(*found) for line in lines for found in _WHOLE_NAME.findall(line)]


def _completed_in(text: str) -> Iterator[Api]:
    """A part that the template fills in may be any word of that form in the same file."""
    versions, kinds = sorted({"v1", *_A_VERSION.findall(text)}), sorted({*_A_KIND.findall(text)})
    for group, version, kind in dict.fromkeys(_START.findall(text)):
        for each in [version] if version else versions:
            yield from (Api(group, each, of) for of in ([kind] if kind else ["", *kinds]))
