"""A build succeeds, but gives something that Flux cannot take for an object."""

from collections.abc import Iterator

from ci_bot.checks.building.known_failures import DUPLICATE_OBJECT
from ci_bot.checks.building.source_files import NOT_A_MANIFEST
from ci_bot.checks.naming import named
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.text import code
from ci_bot.render.faults import NoApiVersion, SameObjectTwice
from ci_bot.render.rendering import Rendering
from ci_bot.render.view import ClusterView
from ci_bot.trace.locate import locate

OBJECT_DROPPED = Rule("object-dropped", Severity.WARNING)


def unusable_objects(view: ClusterView, rendering: Rendering) -> Iterator[Finding]:
    for fault in rendering.faults:
        if isinstance(fault, NoApiVersion):
            yield NOT_A_MANIFEST.at(
                locate(fault.manifest, "kind"),
                f"{named(fault.manifest)} has no `apiVersion`.",
                "Add it, and mind the capital V.",
                object=fault.manifest.label,
            )
        elif isinstance(fault, SameObjectTwice):
            yield DUPLICATE_OBJECT.at(
                locate(fault.second, "metadata", "name"),
                f"Two objects of one Kustomization end up as {named(fault.second)}.",
                "Give them different names, and check the variables in those.",
                object=fault.second.label,
                related=(locate(fault.first, "metadata", "name"),),
            )
    for manifest in rendering.dropped:
        yield OBJECT_DROPPED.at(
            locate(manifest, "metadata", "name"),
            f"Flux silently leaves out {code(manifest.built.id)}: after substitution its name is "
            "empty, or is not a string.",
            "Define the variable, or put some letters beside it.",
        )
