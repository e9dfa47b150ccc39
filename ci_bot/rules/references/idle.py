"""Flux objects that have nothing to act on."""

from collections.abc import Iterator

from ci_bot.core.objects import ObjectId, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.flux.sources import GROUP, winning_ref
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, named, warning
from ci_bot.rules.references.selectors import SELECTS_NOTHING
from ci_bot.rules.references.wiring import has_unknown, items_at

SOURCE_NOT_USED = warning(
    "source-not-used",
    summary="A source gets another version, and nothing uses it",
    example="an OCIRepository's tag is raised, while the release names another",
    remedy="name it in a `chartRef` or `sourceRef`, or remove it",
)


@check.each("Alert")
def alerts_about_nothing(alert: Manifest, cluster: Inventory) -> Iterator[Draft]:
    """An entry without a namespace gets the Alert's own."""
    if alert.id.group != "notification.toolkit.fluxcd.io":
        return
    for path, entry in items_at(alert, "spec", "eventSources"):
        kind, name = text_at(entry, "kind"), text_at(entry, "name")
        wanted = alert.id.beside("*", kind, name, text_at(entry, "namespace"))
        own = cluster.root.id, cluster.cluster.own_source.id
        if has_unknown(entry) or any(each.fits(wanted) for each in own):
            continue
        alike = [e.id for e in cluster.of_kind("*", kind) if e.id.fits(_anywhere(wanted))]
        if alike and not any(each.fits(wanted) for each in alike) and not cluster.doubt(wanted):
            homes = listing(sorted({each.namespace for each in alike}))
            yield SELECTS_NOTHING.at(
                alert.at(*path, "kind"),
                f"{named(alert)} gets no event of a {kind}: this entry of `eventSources` looks "
                f"only into {code(wanted.namespace)}, and they are in {homes}.",
                "Add an entry with `namespace` for each of those.",
                key=f"{alert.label} {wanted}",
            )


def _anywhere(wanted: ObjectId) -> ObjectId:
    return wanted._replace(namespace="*")


@check.cluster
def bumps_of_unused_sources(change: Change) -> Iterator[Draft]:
    for each in change.with_action(Action.CHANGED):
        if each.id.group != GROUP or not each.before or change.uses_source(each.id):
            continue
        if value_at(each.before.data, "spec", "ref") != value_at(each.manifest.data, "spec", "ref"):
            field, _ = winning_ref(each.id.kind, each.manifest.data.get("spec"))
            yield SOURCE_NOT_USED.at(
                each.manifest.at("spec", "ref", field),
                f"Nothing takes its files from {named(each.manifest)}, so its new version "
                "deploys nothing.",
                "Change the source that the release or Kustomization names, or remove this one.",
                key=each.manifest.label,
            )
