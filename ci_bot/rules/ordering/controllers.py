"""Flux's own controllers: one that will not start, and objects that none of them sees."""

from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import nearest
from ci_bot.core.objects import walk
from ci_bot.core.text import code
from ci_bot.flux.installation import GATES, controller_of
from ci_bot.rules.api import NEWEST, Draft, Inventory, Manifest, Trait, check, hold, named, warning

UNKNOWN_FEATURE_GATE = hold(
    "unknown-feature-gate",
    summary="A Flux controller is given a feature gate that it does not have",
    example="`--feature-gates=CancelHealthChecksOnNewRevision=true` has an `s` too many",
    remedy="correct its name, or upgrade Flux first",
)
NOT_WATCHED = warning(
    "not-watched",
    summary="No Flux controller will see an object",
    example="its `sharding.fluxcd.io/key` label names a shard that does not exist",
    remedy="correct the label, or add the shard",
    traits=Trait.OF_FLAGS,
)


@check.state
def unknown_gates(view: Inventory) -> Iterator[Draft]:
    flux = view.cluster.flux
    for controller, gate in flux.unknown_gates():
        known, meant = GATES[controller], nearest(gate, GATES[controller])
        if is_unknown(gate) or "${" in gate or (not meant and (flux.shown_minor or 99) > NEWEST):
            continue
        if gate in known:
            hint = f"It came with Flux 2.{known[gate]}: upgrade first."
        else:
            hint = f"Did you mean {code(meant)}?" if meant else "Remove it, or narrow the patch."
        places = (
            each.at(*path)
            for each in view.at_hand()
            if f"{gate}=" in each.document.text
            for path, value in walk(each.data)
            if isinstance(value, str) and f"{gate}=" in value
        )
        yield UNKNOWN_FEATURE_GATE.at(
            next(places, None),
            f"{controller} has no feature gate {code(gate)}, so its new pod exits at once with "
            "`unable to load feature gates`.",
            hint,
            key=f"{controller} {gate}",
        )


@check.each()
def unwatched_objects(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    flux = cluster.cluster.flux
    if _has_a_controller(manifest) and (flag := flux.passes_over(manifest.id, manifest.labelled)):
        yield NOT_WATCHED.at(
            manifest.at("metadata", "labels" if "label" in flag else "namespace"),
            f"{named(manifest)} is never reconciled: {controller_of(manifest.id)} runs with "
            f"{code(flag)}, and no shard takes it.",
            "Correct its labels or its namespace, or add a controller that watches it.",
            key=manifest.label,
        )


def _has_a_controller(manifest: Manifest) -> bool:
    is_known = not manifest.id.destination and bool(controller_of(manifest.id))
    return is_known and not is_unknown(str(manifest.data.get("metadata")))
