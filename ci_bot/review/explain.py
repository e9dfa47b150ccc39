"""One object of one cluster: what it ends up as, and what made it so."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ci_bot.core import markers
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Location
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.matching import nearest
from ci_bot.core.objects import ANY, ObjectId, dotted, text_at, texts_in
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.hunks import readable
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Kustomization, Manifest, named
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.engine.substitution.variables import sources_of
from ci_bot.engine.trace.locate import lineage, locate, locate_use, written_by
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.kustomize.writers import Writer
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import Resolved, Use
from ci_bot.review.pipeline import Options
from ci_bot.review.placing import in_authors_files
from ci_bot.review.redactor import Redactor
from ci_bot.review.runner import failures_of


class Explanation(NamedTuple):
    message: str
    location: Location | None


def rendered(
    comparison: Comparison, cluster: str, name: str, options: Options | None = None
) -> str:
    """The final manifest, with Secret values masked."""
    with _found(comparison, cluster, name, options) as (_, manifest, redactor):
        text = markers.for_people("\n".join(readable(manifest.with_owner(manifest.shown))))
        return redactor.text(text, manifest.label) + "\n"


def why(
    comparison: Comparison, cluster: str, name: str, options: Options | None = None
) -> list[Explanation]:
    with _found(comparison, cluster, name, options) as (view, manifest, redactor):
        steps = [*_owners(manifest.owner), *_writers(manifest), *_variables(view, manifest)]
    return [
        Explanation(
            redactor.text(markers.for_people(message), manifest.label),
            at and in_authors_files(at, comparison),
        )
        for message, at in dict.fromkeys(steps)
    ]


@contextmanager
def _found(
    comparison: Comparison, cluster: str, name: str, options: Options | None
) -> Iterator[tuple[Inventory, Manifest, Redactor]]:
    with (options or Options()).context(comparison) as context:
        change = compare_fleet(comparison, context, names=[cluster])
        if not change.clusters:
            raise CiBotError(
                f"{code(cluster)} does not follow the branch that this is merged into."
            )
        view = change.clusters[0].head
        charts = (each.after for each in change.clusters[0].releases if each.after)
        made = [m for each in charts for m in each.manifests.values()]
        if not comparison.host:
            last = name.replace(" ", "/").rpartition("/")[2].lower()
            made += (e for e in view.matching(ObjectId(ANY, ANY, ANY, last, ANY)) if e.release)
        found = _object(change, name, made)
        built = [view.render(k) for k in view.kustomizations.values() if view.was_rendered(k)]
        fed = (each for each in view.applied_of_kind(*HELM_RELEASE) if _feeds(found, each, view))
        releases = view.releases.render_all([*fed, *filter(None, [found.release])])
        yield view, found, Redactor(change, built, releases)


def _feeds(holder: Manifest, release: Manifest, view: Inventory) -> bool:
    """Whether a value of it may reach a chart, which may show it to be a password."""
    layers = (each.holder.id for each in view.releases.values(release).layers)
    return holder.id in (*layers, release.owner.id, *sources_of(release.owner))


def _object(fleet: FleetChange, wanted: str, from_charts: list[Manifest]) -> Manifest:
    """By Kind/namespace/name, Kind/name, namespace/name or the name alone."""
    view = fleet.clusters[0].head
    visible = [each for each in view.kustomizations.values() if view.sources.tenancy.may_show(each)]
    view.prefetch(visible)
    renderings = list(map(view.render, visible))
    manifests = {m.label: m for each in renderings for m in each.manifests.values()}
    manifests |= {m.label: m for m in from_charts}
    asked = wanted.lower().replace(" ", "/")
    matching = [label for label in manifests if asked in _spellings(label.lower())]
    exact = [label for label in matching if label.lower() == asked]
    if len(exact or matching) == 1:
        return manifests[(exact or matching)[0]]
    if matching:
        raise CiBotError(f"{code(wanted)} could be {listing(matching, most=8)}. Name one of them.")
    if why_not := _leaving(fleet, asked):
        raise CiBotError(why_not)
    spellings = {form: label for label in manifests for form in _spellings(label)}
    close = nearest(wanted.replace(" ", "/"), spellings)
    hint = f" Did you mean {code(close.replace('/', ' ', 1))}?" if close else ""
    if why_not := _unbuilt(fleet, wanted, asked, renderings):
        raise CiBotError(why_not + hint)
    raise CiBotError(f"{code(view.name)} has no object {code(wanted)}.{hint}")


def _leaving(fleet: FleetChange, asked: str) -> str:
    change = fleet.clusters[0]
    for each in change.with_action(Action.REMOVED, Action.ORPHANED):
        if change.base and asked in _spellings(each.manifest.label.lower()):
            name, cluster = named(each.manifest), code(change.name)
            at = change.removal_of(each.manifest)
            where = f", at {code(in_authors_files(at, fleet.comparison))}" if at else ""
            fate = "deletes it" if each.action is Action.REMOVED else "leaves it, unmanaged,"
            return f"This change takes {name} out of git{where}, and Flux {fate} on {cluster}."
    return ""


def _unbuilt(fleet: FleetChange, wanted: str, asked: str, renderings: list[Rendering]) -> str:
    """Why the object's Kustomization gives no output or, if it is not known, why any fails."""
    view = fleet.clusters[0].head
    causes = {e.kustomization: failures_of(view, e) for e in renderings if not e.ok}
    if not causes:
        return ""

    def holds_it(owner: Kustomization) -> bool:
        before = view.previous and view.previous.rendered(owner.key)
        labels = [each.label for each in before.manifests.values()] if before else []
        labels += filter(None, (each.object for each in causes[owner]))
        return any(asked in _spellings(label.lower()) for label in labels)

    holder = next(filter(holds_it, causes), None)
    owner = holder or next(iter(causes))
    outcome = "fails to build" if view.render(owner).status == "failed" else "cannot be built here"
    message = (
        f"{code(wanted)} {'is' if holder else 'may be'} in Kustomization {code(owner.label)}, "
        f"which {outcome} on {code(view.name)}."
    )
    redactor = Redactor(fleet, [view.render(owner)])
    for cause in map(redactor.finding, causes[owner][:1]):
        at = cause.location and in_authors_files(cause.location, fleet.comparison)
        message += f" {code(at)}: {cause.message}" if at else f" {cause.message}"
    return markers.for_people(message)


def _spellings(label: str) -> set[str]:
    kind, *namespace, name = label.split("/")
    names = {name, without_hash(name)}
    return {
        "/".join([*start, each])
        for each in names
        for start in ([], [kind], namespace, [kind, *namespace])
    }


def _owners(kustomization: Kustomization) -> Iterator[Explanation]:
    if kustomization.parent:
        yield from _owners(kustomization.parent)
    path = (
        "its path"
        if kustomization.secrets_in_build
        else code(text_at(kustomization.spec, "path") or ".")
    )
    yield Explanation(
        f"Kustomization {code(kustomization.label)} builds {path}", locate(kustomization, "path")
    )


def _writers(manifest: Manifest) -> Iterator[Explanation]:
    if maker := manifest.release or manifest.resource_set:
        yield from _writers(maker)
        yield Explanation(f"{named(maker)} makes it", locate(manifest))
        return
    own = lineage(manifest)
    decided: dict[Writer, dict[str, None]] = {}
    for path, _ in texts_in(manifest.built.data):
        if (found := written_by(manifest, path)) and found.exact:
            decided.setdefault(found.writer, {})[dotted(path)] = None
    for index, writer in enumerate(own.writers if own else ()):
        fields = [
            f
            for f in decided.get(writer, ())
            if not any(o.startswith((f"{f}.", f"{f}[")) for o in decided[writer])
        ]
        if index == 0:
            verb = "It is generated here" if writer.role == "generator" else "It is defined here"
            yield Explanation(verb, writer.spot.location)
        elif fields:
            actor = "A patch" if writer.role == "patch" else code(writer.via)
            yield Explanation(f"{actor} sets {listing(fields)}", writer.spot.location)
        elif writer.role == "patch":
            yield Explanation(
                "A patch applies, but has the last word on no value", writer.spot.location
            )
    if manifest.owner.spec.get("commonMetadata"):
        yield Explanation(
            "`commonMetadata` adds labels or annotations", locate(manifest.owner, "commonMetadata")
        )


def _variables(view: Inventory, manifest: Manifest) -> Iterator[Explanation]:
    variables = view.render(manifest.owner).variables.by_name
    for use in (use for use in manifest.uses if use.needed):
        variable = variables.get(use.name)
        at = locate(variable) if variable else locate_use(manifest, use)[1]
        yield Explanation(f"{code('${' + use.name + '}')} {_outcome(manifest, use)}", at)


def _outcome(manifest: Manifest, use: Use) -> str:
    hidden = use.secret or manifest.id.kind == "Secret"
    value = "a secret value" if hidden else code(use.result)
    return {
        Resolved.SET: f"gives {value}",
        Resolved.DEFAULT: f"is not set, so its default gives {value}",
        Resolved.ASSUMED_DEFAULT: f"gives its default, {value}, unless it is set outside git",
        Resolved.UNKNOWN: "is encrypted, or set outside git",
        Resolved.UNDEFINED: "is not defined, and gives nothing",
    }[use.resolved]
