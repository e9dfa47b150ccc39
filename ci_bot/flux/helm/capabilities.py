"""The API versions that a chart is told the cluster has."""

import re

from ci_bot.core.git.tree import Tree
from ci_bot.flux.helm.actions import templates_of
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.served import Unserved, Version, Versions, find_schema

_FAR_FUTURE = (1, 99)  # after every removal that is known
_API = r"([a-z0-9.-]+)/(v\d+(?:(?:alpha|beta)\d+)?)(?:/(\w+))?"
_LITERAL = re.compile(f'"{_API}"')
_QUESTION = re.compile(rf'(APIVersions\.Has\s+)"{_API}"')


class CapabilityQueries:
    """What a chart may ask through `.Capabilities.APIVersions`, so that only that is looked up."""

    def __init__(self, chart: Tree) -> None:
        self._chart = chart
        self._texts = {p: t for p, t in templates_of(chart).items() if "apiversions" in t.lower()}

    def custom(self) -> list[tuple[str, str, str]]:
        """Group, version and kind of those that Kubernetes does not bring. The kind may be ""."""
        named = {found for text in self._texts.values() for found in _LITERAL.findall(text)}
        return sorted(n for n in named if "." in n[0] and n[0] not in catalog.built_in_kinds())

    def built_in(self) -> list[str]:
        """helm knows the groups by itself, but none of their kinds."""
        if not self._texts:
            return []
        return [
            f"{group}/{version}{ending}".lstrip("/")
            for group, kinds in catalog.built_in_kinds().items()
            for kind, versions in kinds.items()
            for version in versions
            if version[1:].isdigit()
            for ending in ("", f"/{kind}")
        ]

    def without_removed(self, running: Version | None) -> Tree:
        """helm claims versions that no cluster serves any more, and has no flag to take one away.

        So a question about one is changed into a question about a name that nobody has.
        """

        def answered(question: re.Match[str]) -> str:
            asked, group, version, kind = question.groups()
            if version[1:].isdigit() or ("." in group and group not in catalog.built_in_kinds()):
                return question[0]
            served = _is_still_served(f"{group}/{version}", kind or "", running)
            return f'{asked}"v1"' if served else f'{asked}"not served"'

        changed = {path: _QUESTION.sub(answered, text) for path, text in self._texts.items()}
        return self._chart.with_files({p: t for p, t in changed.items() if t != self._texts[p]})


def _is_still_served(api_version: str, kind: str, running: Version | None) -> bool:
    """Only the old betas were on by default, until they were removed."""
    then, now = (find_schema(api_version, kind, Versions(v)) for v in (_FAR_FUTURE, running))
    return isinstance(then, Unserved) and bool(then.removed_in) and not isinstance(now, Unserved)
