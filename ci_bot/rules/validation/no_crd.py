"""What can be said of a custom object whose CRD is out of sight."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Severity
from ci_bot.core.text import code
from ci_bot.rules.api import ENVELOPE, Draft, Kinds, KindSchema, Manifest, Problem, Subject, judge
from ci_bot.rules.validation.problems import fault_in, finding
from ci_bot.rules.validation.schema import UNKNOWN_FIELD

_OF_METADATA = ("name", "namespace", "labels", "annotations")
_BY_CATALOGUE = "That is by a public catalogue, whose version may not be the cluster's."


def without_its_crd(kinds: Kinds, subject: Subject, public: KindSchema | None) -> Iterator[Draft]:
    """Its `metadata` is the same in any kind. A `public` schema may be of another version."""
    manifest, before = subject.manifest, subject.before

    def problems(of: Manifest) -> dict[str, Problem]:
        found = judge(Kinds.candidate(of, public or ENVELOPE), None, lambda _: None).problems
        return {fault_in(of, each): each for each in found}

    strays = [key for key in _OF_METADATA if key in manifest.data]
    for key in strays:
        draft = UNKNOWN_FIELD.at(
            manifest.at(key),
            f"{code(key)} stands beside `metadata`, where hardly any kind has such a field.",
            "Indent it, so that it is inside `metadata`.",
            key=f"{manifest.label} {key}",
        )
        yield draft.as_hold().new_if(not (before and key in before.data))
    old = problems(before) if before else {}
    for fault, problem in problems(manifest).items():
        top = problem.path[0] if problem.path else ""
        if top in strays or not (found := finding(kinds, subject, problem)):
            continue
        if top not in ("apiVersion", "kind", "metadata") and found.rule.severity is Severity.ERROR:
            found = replace(found, message=f"{found.message} {_BY_CATALOGUE}").as_warning()
        yield found.new_if(fault not in old)
