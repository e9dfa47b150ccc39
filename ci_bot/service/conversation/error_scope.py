"""Whether a review looked where a thread's error was seen."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote_plus

from ci_bot.core.findings import Finding, Severity
from ci_bot.core.report import KustomizationState, Report

# A list that is longer is left out of a comment's marker, which must stay small.
_LONGEST_LIST = 300
# When one of these fails, what it would have made is not seen.
_MAKERS = ("HelmRelease/", "ResourceSet/", "Kustomization/")


@dataclass(frozen=True)
class ErrorScope:
    """Where an error has been seen, and by which rule. An empty set stands for any.

    Its absence is a fix only if the review looked there.
    """

    rules: frozenset[str]
    objects: frozenset[str]
    files: frozenset[str]
    clusters: frozenset[str]
    kustomizations: frozenset[str]

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(
            rules=frozenset([finding.rule]),
            objects=frozenset([finding.object] if finding.object else []),
            files=frozenset([finding.location.file] if finding.location else []),
            clusters=frozenset(finding.clusters),
            kustomizations=frozenset(finding.kustomizations),
        )

    @classmethod
    def read(cls, marker: dict[str, str]) -> Self:
        """People with write access can edit a comment, so its marker may hold anything."""

        def names(field: str) -> frozenset[str]:
            try:
                return frozenset(map(str, json.loads(marker.get(field, "[]"))))
            except (ValueError, TypeError):
                return frozenset()

        return cls(**{field: names(field) for field in cls.__dataclass_fields__})

    def fields(self) -> dict[str, str]:
        lists = {name: json.dumps(sorted(names)) for name, names in vars(self).items()}
        return {
            name: text for name, text in lists.items() if len(quote_plus(text)) <= _LONGEST_LIST
        }

    def joined(self, other: "ErrorScope") -> "ErrorScope":
        return ErrorScope(
            **{field: names | vars(other)[field] for field, names in vars(self).items()}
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
            if _meets(self.kustomizations, (cell.name,)) and self._may_be_hidden(cell, report):
                yield (cell.cluster,)
        for finding in report.unfinished:
            if _meets(self.kustomizations, finding.kustomizations):
                yield finding.clusters
        for file in report.files:
            if file.state == "not-checked" and _meets(self.files, (file.path,)):
                yield file.clusters
        yield from ((each.name,) for each in report.unaffected if each.name in self.clusters)

    def _may_be_hidden(self, cell: KustomizationState, report: Report) -> bool:
        """A Kustomization that builds, and fails only for other objects, hides nothing."""
        if cell.state != "failed":
            return cell.state == "not-checked"
        is_built = any(
            change.kustomization == cell.name and cell.cluster in change.clusters
            for change in report.changes
        )
        errors = [
            each
            for each in report.findings
            if each.severity is Severity.ERROR
            and cell.name in each.kustomizations
            and cell.cluster in each.clusters
        ]
        return not (is_built and errors) or any(map(self._is_behind, errors))

    def _is_behind(self, error: Finding) -> bool:
        if not error.object or error.object.startswith(_MAKERS):
            return True
        # An object is checked in stages, and one that fails goes no further.
        return _meets(self.objects, (error.object,)) and error.rule not in self.rules


def _meets(known: frozenset[str], names: tuple[str, ...]) -> bool:
    return not known or not names or not known.isdisjoint(names)
