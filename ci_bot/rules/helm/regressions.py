"""A chart fails without values that git does not show, and did not on the base."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import differences, value_at
from ci_bot.rules.api import Change, Draft, Fault, Release, check, faults
from ci_bot.rules.helm.failures import explained

# No string that is unknown can make these go away.
_WRONG_SHAPE = re.compile("can't evaluate field|wrong type for value|can't iterate over")


@check.cluster
def failures_beside_unknowns(change: Change) -> Iterator[Draft]:
    """What rendered on the base, with the same unknowns, and fails now is the change's doing."""
    for each in change.releases:
        old, new = each.before, each.after
        known = [_said(fault.failure) for fault in old.doubts] if old else []
        for doubt in (*new.faults, *new.doubts) if new else ():
            failure = doubt.failure if isinstance(doubt, faults.NotChecked) else None
            if not (new and failure) or _said(failure) in known or _is_of_a_marker(new, failure):
                continue
            is_of_shape = bool(_WRONG_SHAPE.search(_said(failure)))
            if not (each.has_the_same_unknowns or is_of_shape):
                continue
            is_sure = is_of_shape and old and each.has_the_same_unknowns and _only_edits(old, new)
            for draft in explained(change.head, new, failure):
                draft = replace(draft, object=new.manifest).about(new.manifest.owner)
                unsure = f"{draft.message} What git does not show may set this right."
                yield draft if is_sure else replace(draft, message=unsure, fix=None).as_hold()


def _said(failure: Fault | None) -> str:
    if isinstance(failure, faults.TemplateFailed):
        return f"{failure.failure.problem} {failure.failure.violations}"
    return failure.problem if isinstance(failure, faults.OutputFailed) else ""


def _is_of_a_marker(release: Release, failure: Fault) -> bool:
    """It is our stand-in for a variable that the chart refuses."""
    if isinstance(failure, faults.TemplateFailed) and (violations := failure.failure.violations):
        return all(is_unknown(value_at(release.values.data, *e.path)) for e in violations)
    return "⟦" in _said(failure)


def _only_edits(old: Release, new: Release) -> bool:
    """Values that git shows in full, and not the chart. Whatever is unknown is as it was."""
    edited = (value_at(new.values.data, *e) for e in differences(old.values.data, new.values.data))
    is_same_chart = old.loaded and new.loaded and old.loaded.version == new.loaded.version
    return "⟦" not in repr(list(edited)) and bool(is_same_chart or not new.values.absent)
