"""Whether a review looked at the place of an earlier error. Only then is its absence a fix."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote_plus

from ci_bot.model.findings import Finding
from ci_bot.model.report import Report

# A list that is longer is left out of a comment's marker, which must stay small.
_LONGEST_LIST = 400
_MAY_HIDE_ERRORS = ("failed", "not-checked")


@dataclass(frozen=True)
class Scope:
    """Where an error has been seen. An empty set stands for anywhere."""

    files: frozenset[str]
    clusters: frozenset[str]
    kustomizations: frozenset[str]

    @classmethod
    def of(cls, finding: Finding) -> Self:
        files = [finding.location.file] if finding.location else []
        return cls(frozenset(files), frozenset(finding.clusters), frozenset(finding.kustomizations))

    @classmethod
    def read(cls, fields: dict[str, str]) -> Self:
        """From a comment's marker, which people with write access can edit."""

        def names(field: str) -> frozenset[str]:
            try:
                return frozenset(map(str, json.loads(fields.get(field, "[]"))))
            except (ValueError, TypeError):
                return frozenset()

        return cls(names("files"), names("clusters"), names("kustomizations"))

    def fields(self) -> dict[str, str]:
        lists = {name: json.dumps(sorted(names)) for name, names in vars(self).items()}
        return {
            name: text for name, text in lists.items() if len(quote_plus(text)) <= _LONGEST_LIST
        }

    def joined(self, other: "Scope") -> "Scope":
        return Scope(
            self.files | other.files,
            self.clusters | other.clusters,
            self.kustomizations | other.kustomizations,
        )

    def unchecked(self, report: Report) -> list[str] | None:
        """The clusters on which the error could be hidden, if known. None if it cannot be."""
        gaps = [clusters for clusters in self._gaps(report) if _meets(self.clusters, clusters)]
        if report.clusters and not gaps:
            return None
        return sorted({name for gap in gaps for name in gap if _meets(self.clusters, (name,))})

    def _gaps(self, report: Report) -> Iterator[tuple[str, ...]]:
        """The clusters of each thing that the review did not see."""
        for cell in report.kustomizations:
            if cell.state in _MAY_HIDE_ERRORS and _meets(self.kustomizations, (cell.name,)):
                yield (cell.cluster,)
        for finding in report.unfinished:
            if _meets(self.kustomizations, finding.kustomizations):
                yield finding.clusters
        for file in report.files:
            if file.state == "not-checked" and _meets(self.files, (file.path,)):
                yield file.clusters
        yield from ((each.name,) for each in report.unaffected if each.name in self.clusters)


def _meets(known: frozenset[str], names: tuple[str, ...]) -> bool:
    return not known or not names or not known.isdisjoint(names)
