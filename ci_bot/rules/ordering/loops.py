"""Things that wait for each other. Flux detects no loop: it waits, or tries again, for ever."""

from collections.abc import Iterator

from ci_bot.core.objects import CRD, ObjectId, dotted, list_at
from ci_bot.core.text import code
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Manifest,
    Place,
    check,
    error,
    locate,
    named,
    warning,
)
from ci_bot.rules.ordering.graph import Graph, Step, Wait
from ci_bot.rules.ordering.needs import Need, Why
from ci_bot.rules.ordering.running import HARMLESS_NOW, Running

DEPENDENCY_CYCLE = error(
    "dependency-cycle",
    summary="Kustomizations or HelmReleases name each other in `dependsOn`",
    example="`apps` depends on `infra`, which depends on `apps`",
    remedy="remove one entry",
)
CRD_NEVER_ARRIVES = error(
    "crd-never-arrives",
    summary="An object blocks what would install its CRD",
    example="a ClusterIssuer beside the HelmRelease that first installs cert-manager",
    remedy="move it to a Kustomization that depends on that one",
)
DEADLOCK = error(
    "deadlock",
    summary="Something waits for what can only come after it",
    example="a release's pod needs a Secret from a Kustomization that depends on that release",
    remedy="open the loop where the finding says",
)
DEADLOCK_POSSIBLE = warning(
    "deadlock-possible",
    summary="There is a loop, but it may not stop this merge",
    example="a new `dependsOn` puts a Secret after its user, on a cluster that has both already",
    remedy="open the loop before the cluster has to be rebuilt",
)

# A loop is reported at its first wait of the earliest of these kinds: that is the one to edit.
_BLAME = (
    Why.OWN_SPEC,
    Why.CRD,
    Why.NAMESPACE,
    Why.ADMISSION,
    Why.WEBHOOK,
    Why.HOOK,
    Why.SPEC,
    Why.POD,
    Why.READINESS,
    Why.CHECKED_OBJECT,
    Why.DEPENDS_ON,
    Why.HEALTH_CHECK,
    Why.WAIT,
    Why.OWNER,
    Why.APPLIES_FIRST,
)
_REMEDIES = {
    Why.OWN_SPEC: "Merge `decryption` first, and the encrypted Secret once Flux has applied that.",
    Why.HOOK: "Make what it needs a `pre-install,pre-upgrade` hook with a low weight.",
    Why.WEBHOOK: "Exempt that namespace with the webhook's `namespaceSelector`.",
}


@check.cluster
def loops(change: Change) -> Iterator[Draft]:
    running = Running(change)
    found = [(next(filter(None, map(running.doubt, e)), ""), e) for e in _loops(change, running)]
    reported: set[object] = set()
    # One need can lie on several loops. The shortest that stops the merge is the one to tell.
    for doubt, loop in sorted(found, key=lambda each: (bool(each[0]), len(each[1]))):
        if doubt in HARMLESS_NOW and any(_is_for_flux_itself(change.head, each) for each in loop):
            continue
        draft = _draft(running.head, loop, doubt)
        marks = (draft.key or draft.object, (loop[0].step, loop[0].need.target))
        # A draft without a key is about its object alone.
        if reported.isdisjoint(marks if draft.key else marks[:1]):
            may_stop = doubt and not any(running.doubt(each) in HARMLESS_NOW for each in loop)
            yield draft.holding(may_stop).new_if(any(map(running.is_new, loop)))
        reported.update(marks)


def _is_for_flux_itself(cluster: Inventory, wait: Wait) -> bool:
    """Whoever bootstraps a cluster installs Flux, and gives it its first key and variables."""
    need, target = wait.need, wait.need.target
    is_read_by_flux = need.why is Why.SPEC and target.home == cluster.root.id.home
    if is_read_by_flux and wait.step.applier.group_kind == KUSTOMIZATION and not target.group:
        return True
    return need.why is Why.CRD and "fluxcd." in target.group


def _loops(change: Change, running: Running) -> Iterator[list[Wait]]:
    suspects = _suspects(change, running)
    rings = running.head.rings(each.on for each in suspects)
    for first in suspects:
        if first.step not in (members := rings[first.on]) or not running.is_real(first):
            continue
        loop = _through(running, first, members)
        # One more user of what the cluster has is no news, but a new order is.
        if loop and (change.everything or any(map(running.is_new, loop))):
            start = loop.index(min(loop, key=lambda each: _blame(running, each)))
            yield loop[start:] + loop[:start]


def _suspects(change: Change, running: Running) -> list[Wait]:
    """A loop that the change brings has a new wait, and it starts at something reached."""
    graph = running.head
    written = (each.id for each in change.objects if each.after)
    releases = (each for each in written if each.group_kind == HELM_RELEASE)
    waits = (
        wait
        for applier in dict.fromkeys((*graph.objects, *releases))
        for ready in (False, True)
        for wait in graph.waits(Step(applier, ready))
    )
    return [each for each in waits if change.everything or running.may_be_new(each)]


def _through(running: Running, first: Wait, members: set[Step]) -> list[Wait]:
    """A loop that stops the merge if there is one, or else any."""

    def is_real(wait: Wait) -> bool:
        return wait.on in members and running.is_real(wait)

    for holds in (lambda wait: is_real(wait) and not running.doubt(wait), is_real):
        way = running.head.ways_from(first.on, holds).get(first.step)
        if way is not None:
            return [first, *way]
    return []


def _blame(running: Running, wait: Wait) -> tuple[int, bool]:
    return _BLAME.index(wait.need.why), not running.is_new(wait)


def _is_beside_its_chart(loop: list[Wait]) -> bool:
    need, provider = loop[0].need, loop[0].provider
    if need.why is not Why.CRD or not (need.holder and provider and provider.release):
        return False
    return need.holder.applier == provider.release.applier


def _draft(graph: Graph, loop: list[Wait], doubt: str) -> Draft:
    first, told = loop[0], [each for each in loop if each.need.why is not Why.APPLIES_FIRST]
    if all(each.need.why is Why.DEPENDS_ON for each in told):
        return _cycle(graph, told, doubt)
    holder, provider = first.need.holder, first.provider
    if _is_beside_its_chart(loop) and not doubt and holder and provider and provider.release:
        return CRD_NEVER_ARRIVES.at(
            holder.at("kind"),
            f"The CRD of {code(holder.id.kind)} comes with {named(provider.release)}, which the "
            "same Kustomization applies. This object fails the dry run, so neither is ever "
            "applied.",
            "Move this object to a Kustomization that has `dependsOn` on this one.",
            related={"the release": locate(provider.release, "metadata", "name")},
        )
    story = " ".join(_told(graph, each) for each in told)
    if doubt:
        rule, message = DEADLOCK_POSSIBLE, f"This is a loop. {story} {doubt}"
    else:
        rule = CRD_NEVER_ARRIVES if first.need.why is Why.CRD else DEADLOCK
        message = f"Flux will never get past this loop. {story}"
    return rule.at(
        _place(first),
        message,
        _remedy(graph, told),
        key=" ".join(sorted({_name(graph, each.step.applier) for each in loop})),
        related={
            "the rest of the loop": [*map(_place, told[1:])],
            "what is waited for": provider.at("metadata", "name") if provider else None,
        },
    )


def _cycle(graph: Graph, loop: list[Wait], doubt: str) -> Draft:
    members = [each.step.applier for each in loop]
    names = " → ".join(
        code(_label(graph, each).partition(" ")[2]) for each in (*members, members[0])
    )
    outcome = "" if doubt else ", so none is ever applied"
    draft = DEPENDENCY_CYCLE.at(
        _place(loop[0]),
        f"These {members[0].kind}s wait for each other{outcome}: {names}. {doubt}".strip(),
        "Remove one of the `dependsOn` entries.",
        # The released ids of this rule were made before there were destinations.
        key=str(sorted(members)).replace(", destination=''", ""),
    )
    return draft.as_warning() if doubt else draft


def _place(wait: Wait) -> Place:
    return wait.need.holder.at(*wait.need.field) if wait.need.holder else None


def _label(graph: Graph, identity: ObjectId) -> str:
    applier = graph.applier(identity)
    label = applier.manifest.label if applier and applier.manifest else str(identity)
    return label.replace("/", " ", 1)


def _name(graph: Graph, identity: ObjectId) -> str:
    return code(_label(graph, identity))


def _told(graph: Graph, wait: Wait) -> str:
    need = wait.need
    one, other = _name(graph, wait.step.applier), _name(graph, wait.on.applier)
    holder = named(need.holder) if need.holder else one
    match need.why:
        case Why.DEPENDS_ON:
            return f"{one} depends on {other}."
        case Why.WAIT:
            return f"{one} has `wait: true`, so it waits for {other}."
        case Why.HEALTH_CHECK:
            return f"{one} has a health check on {other}."
        case Why.OWNER:
            return f"{one} is created by {other}."
        case Why.OWN_SPEC:
            return (
                f"{one} applies its own spec, so it meets {holder} before it has its new "
                "`decryption`, and fails."
            )
    return _told_of_a_thing(wait, one, other, holder)


def _told_of_a_thing(wait: Wait, one: str, other: str, holder: str) -> str:
    need, provider = wait.need, wait.provider
    assert provider
    source = "it has yet to apply itself" if wait.on == wait.step else f"comes with {other}"
    thing = _thing(need, provider)
    match need.why:
        case Why.POD:
            return f"{one} waits for {holder}, whose pods need {thing}, which {source}."
        case Why.READINESS:
            return f"{one} waits for {holder}, which needs {thing}, which {source}."
        case Why.HOOK if wait.step.ready:
            return f"{one} waits for {holder}, whose pods need {thing}, a hook that comes later."
        case Why.HOOK:
            return f"{one} waits for the hook {holder}, whose pod needs {thing}, which comes later."
        case Why.WEBHOOK:
            what = "the pods behind" if wait.step.ready else f"what {one} applies along with"
            return f"{holder} refuses {what} {thing} until that Service answers."
        case Why.CHECKED_OBJECT:
            return f"{one} has a health check on {thing}, which {source}."
        case Why.SPEC:
            return f"{one} needs {thing} for {code(_section(wait))}, which {source}."
    return f"{one} cannot apply {holder} without {thing}, which {source}."


def _thing(need: Need, provider: Manifest) -> str:
    if need.why is Why.NAMESPACE:
        return "its namespace"
    if need.why is Why.CRD:
        maker = "" if provider.id.group_kind == CRD else f", made of {named(provider)}"
        return f"the CRD of {code(need.target.kind)}{maker}"
    return (
        named(provider)
        if provider.id == need.target
        else f"the {need.target.kind} of {named(provider)}"
    )


def _section(wait: Wait) -> str:
    steps = wait.need.field[1:-1] or wait.need.field[1:]
    return dotted(tuple(step for step in steps if isinstance(step, str)))


def _remedy(graph: Graph, loop: list[Wait]) -> str:
    first = loop[0]
    one, other = _name(graph, first.step.applier), _name(graph, first.on.applier)
    if remedy := _REMEDIES.get(first.need.why):
        return remedy
    if entry := next((each for each in loop if each.need.why is Why.DEPENDS_ON), None):
        dependant, dependency = (_name(graph, e.applier) for e in (entry.step, entry.on))
        opening = f"Remove {dependency} from the `dependsOn` of {dependant}"
        holder = entry.need.holder
        if entry is not first and (at := locate(_place(entry))):
            opening += f" at {code(at)}"
        if holder and len(list_at(holder.data, "spec", "dependsOn")) == 1:
            opening += " (with that key, which must not be left empty)"
        if first.provider:
            return f"{opening}, or move {named(first.provider.release or first.provider)} earlier."
        if any(each.need.why is Why.WAIT for each in loop):
            return f"{opening}, or replace `wait: true` with `healthChecks` that leave it out."
        return f"{opening}, or remove the health check."
    holder, provider = first.need.holder, first.provider
    if first.need.why is Why.CRD and holder:
        if holder.release:
            return "Install the CRD first, from a release or a Kustomization of its own."
        return f"Move {named(holder)} to a new Kustomization that is applied after {other}."
    if first.need.why is Why.NAMESPACE:
        return f"Have {one}, or something that is applied before it, create the Namespace."
    if provider:
        return f"Move {named(provider)} to a Kustomization that is applied before {one}."
    return "Remove one of the health checks."
