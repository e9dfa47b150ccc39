"""What should have been checked, and was not: a passing fault or one on the base is in the way."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ci_bot.core.text import code
from ci_bot.rules import echoes
from ci_bot.rules.api import Draft, Inventory, Kustomization, error, faults

UNFINISHED = error(
    "could-not-check",
    unchecked=True,
    summary="Something should have been checked, and was not",
    example="a registry answers 503; the change edits a file that fails already",
    remedy="wait for the next try, or repair the branch",
    follows_from=echoes.of_a_failing_kustomization,
)

RUN_IT_AGAIN = "The bot tries again by itself. On the command line, run the check again."
REPAIR_FIRST = "Repair the target branch first, or repair it in this change."


class Hindrance(NamedTuple):
    transient: bool
    # A sentence, unless the finding gives the cause itself.
    cause: str = ""


def hindrance_to(view: Inventory, kind: str, name: str = "") -> Hindrance | None:
    """What keeps us from knowing whether a cluster has such an object, and should not."""
    return first_hindrance(view, view.blind_spots(kind, name), kind)


def first_hindrance(
    view: Inventory, blind_spots: Iterable[Kustomization], kind: str
) -> Hindrance | None:
    for each in blind_spots:
        known, name = view.prepared(each).faults, code(each.label)
        if outage := faults.first_transient(known):
            return Hindrance(True, f"Kustomization {name} could not be rendered. {outage.message}")
        if (
            names_no_source(view, each)
            and (old := view.on_base(each))
            and old.kustomization.source == each.source
        ):
            return Hindrance(False, f"Kustomization {name} names no source on the target branch.")
        if known and all(isinstance(fault, faults.NotChecked) for fault in known):
            continue
        rendering = view.render(each)
        lacks_its_source = rendering.plan is None and isinstance(known[0], faults.SourceFailed)
        hides_files = (
            (lacks_its_source and view.sources.may_be_local(each.source))
            or rendering.may_hide_in_git(kind)
            or rendering.may_hide_in_git("Kustomization")
        )
        if rendering.status == "failed" and rendering.partial and hides_files:
            return Hindrance(False, f"Kustomization {name} fails on the target branch.")
    return None


def names_no_source(view: Inventory, owner: Kustomization) -> bool:
    """The cluster has refused this spec, and goes on with an earlier one."""
    source = owner.source
    return not (source.kind and source.name and (source.namespace or view.cluster.root.is_guess))


def hindered(draft: Draft, hindrance: Hindrance | None) -> Draft:
    """A notice that something was not checked becomes an error, if it should have been."""
    if hindrance is None:
        return draft
    remedy = RUN_IT_AGAIN if hindrance.transient else REPAIR_FIRST
    own = "" if hindrance.cause or draft.hint.startswith("Try again") else draft.hint
    about = draft.object.label if draft.object else tuple(e.label for e in draft.owners)
    return replace(
        draft,
        rule=UNFINISHED,
        transient=hindrance.transient,
        message=f"{draft.message} {hindrance.cause}".strip(),
        hint=f"{own} {remedy}".strip(),
        # An override holds while the outage changes its words.
        key=f"{draft.rule.id} {about}",
        fix=None,
    )


def hindrance_of(view: Inventory, fault: faults.NotChecked) -> Hindrance | None:
    if isinstance(fault, faults.SourceNotFound) and fault.wanted:
        return hindrance_to(view, fault.wanted.kind, fault.wanted.name)
    return Hindrance(True) if fault.transient else None
