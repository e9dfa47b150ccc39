"""An ArtifactGenerator fails, or stops making an artifact, though nothing in its spec changes."""

from collections.abc import Iterator

from ci_bot.core.objects import text_at
from ci_bot.core.text import code
from ci_bot.flux.kinds import GENERATOR
from ci_bot.rules.api import Change, Draft, Inventory, check, faults, locate, named
from ci_bot.rules.build.paths import SOURCE_FAILS
from ci_bot.rules.references.sources import SOURCE_MISSING


@check.state
def failing_generators(view: Inventory) -> Iterator[Draft]:
    """A failure that stops a Kustomization is said of that one."""
    for manifest in () if view.cluster.host else view.applied_of_kind(*GENERATOR):
        fault = view.sources.generator(manifest).failure()
        said = (e for each in view.kustomizations.values() for e in view.prepared(each).faults)
        if fault and fault.source is manifest and fault not in said:
            yield SOURCE_FAILS.at(manifest.at(*fault.field), fault.message, fault.hint)


@check.cluster
def folders_gone_from_a_pattern(change: Change) -> Iterator[Draft]:
    head = change.head
    for key, rendering in change.after.items():
        owner, before = rendering.kustomization, change.before.get(key)
        lost = [each.wanted for each in rendering.faults if isinstance(each, faults.SourceNotFound)]
        had_it = before and before.plan and before.kustomization.source == owner.source
        if owner.source.kind != "ExternalArtifact" or owner.source not in lost or not had_it:
            continue
        for manifest in head.applied_of_kind(*GENERATOR):
            pattern = text_at(manifest.data, "spec", "pathPattern")
            if pattern and head.sources.generator(manifest).may_make(owner.source):
                yield SOURCE_MISSING.at(
                    locate(owner, "sourceRef", "name"),
                    f"Kustomization {code(owner.label)} uses the artifact "
                    f"{code(owner.source.name)}, which {named(manifest)} no longer makes: "
                    f"{code(pattern)} matches no folder for it.",
                    "Remove the Kustomization too, or keep the folder.",
                    related={"the pattern": locate(manifest, "spec", "pathPattern")},
                ).about(owner)
