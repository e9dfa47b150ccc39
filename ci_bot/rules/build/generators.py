"""An ArtifactGenerator fails, or stops making an artifact, though nothing in its spec changes."""

from collections.abc import Iterator

from ci_bot.core.objects import text_at
from ci_bot.core.text import code
from ci_bot.flux.kinds import GENERATOR
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, locate, named
from ci_bot.rules.api.lines import locate_spec
from ci_bot.rules.api.objects import SourceFailed, SourceNotFound
from ci_bot.rules.build.paths import SOURCE_FAILS
from ci_bot.rules.references.sources import SOURCE_MISSING


@check.cluster
def failing_generators(change: Change) -> Iterator[Draft]:
    """A failure that stops a Kustomization is said of that one."""
    if change.head.cluster.host:
        return
    said = [fault for each in change.after.values() for fault in each.faults]
    for manifest in change.head.applied_of_kind(*GENERATOR):
        fault = _failure(change.head, manifest)
        if not fault or fault.source is not manifest or fault in said:
            continue
        old = _failure(change.base, manifest) if change.base else None
        is_new = not old or old.message != fault.message
        if is_new or change.everything:
            at = locate(manifest, *fault.field)
            yield SOURCE_FAILS.at(at, fault.message, fault.hint, object=manifest).new_if(is_new)


def _failure(view: Inventory, generator: Manifest) -> SourceFailed | None:
    found = view.applied(generator.id)
    return view.sources.generator(found).failure() if found else None


@check.cluster
def folders_gone_from_a_pattern(change: Change) -> Iterator[Draft]:
    head = change.head
    for key, rendering in change.after.items():
        owner, before = rendering.kustomization, change.before.get(key)
        lost = [each.wanted for each in rendering.faults if isinstance(each, SourceNotFound)]
        had_it = before and before.plan and before.kustomization.source == owner.source
        if owner.source.kind != "ExternalArtifact" or owner.source not in lost or not had_it:
            continue
        for manifest in head.applied_of_kind(*GENERATOR):
            pattern = text_at(manifest.data, "spec", "pathPattern")
            if pattern and head.sources.generator(manifest).may_make(owner.source):
                yield SOURCE_MISSING.at(
                    locate_spec(owner, "sourceRef", "name"),
                    f"Kustomization {code(owner.label)} uses the artifact "
                    f"{code(owner.source.name)}, which {named(manifest)} no longer makes: "
                    f"{code(pattern)} matches no folder for it.",
                    "Remove the Kustomization too, or keep the folder.",
                    related={"the pattern": locate(manifest, "spec", "pathPattern")},
                ).about(owner)
