"""What a download that fails means for the verdict. That depends on what the change does to it."""

from dataclasses import replace

from ci_bot.core.objects import list_at, map_at, text_at, value_at
from ci_bot.flux.helm.release import has_inline_source, is_suspended
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.sources import CONTENT_FIELDS, GROUP, REF_FIELDS, address_of, logs_in, source_named
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, Release, Rendering, faults
from ci_bot.rules.build.paths import SOURCE_FAILS
from ci_bot.rules.coverage.hindrances import hindered, hindrance_of

Subject = Release | Rendering


def weighed(
    change: Change,
    draft: Draft,
    fault: faults.NotChecked,
    before: Subject | None,
    after: Subject | None,
) -> Draft:
    """`draft` says that the subject was not checked."""
    if after is None or is_suspended(_spec_holder(after)):
        return draft  # Flux will fetch nothing for it
    if fault.refused_at and change.base and fault.refused_at not in _open_addresses(change.base):
        return replace(
            draft,
            rule=SOURCE_FAILS,
            message=f"{fault.message} Its source has no login, so Flux is refused too.",
            hint="Correct the address. If it is private, give the source a `secretRef`.",
            unseen=(),
        )
    wanted = _wanted(change.head, after)
    is_the_same = before and change.base and _wanted(change.base, before) == wanted
    if is_barred(change, fault) and not is_the_same:
        return draft.as_hold().staking([repr(wanted)])
    return hindered(draft, hindrance_of(change.head, fault))


def is_barred(change: Change, fault: faults.NotChecked) -> bool:
    return fault.is_barred and not change.head.cluster.context.downloader.settings.offline


def is_worth_a_retry(change: Change, before: Subject, after: Subject) -> bool:
    """Only the base has met an outage. A server that the head leaves may be gone for good."""
    if (
        not change.base
        or not faults.first_transient(before.faults)
        or faults.first_transient(after.faults)
    ):
        return False
    old, new = _source(change.base, before), _source(change.head, after)
    urls = [text_at(each.data, "spec", "url") if each else "" for each in (old, new)]
    remotes = [_remotes(each) for each in (before, after)]
    is_alike = urls[0] == urls[1] and {_host(e) for e in remotes[0]} <= set(map(_host, remotes[1]))
    return is_alike and not is_suspended(_spec_holder(after))


def _host(url: str) -> str:
    return url.split("://")[-1].partition("/")[0]


def _remotes(subject: Subject) -> list[str]:
    plan = subject.plan if isinstance(subject, Rendering) else None
    return [each.written for each in plan.reads.remote] if plan else []


def _spec_holder(subject: Subject) -> dict[str, object]:
    return subject.manifest.data if isinstance(subject, Release) else subject.kustomization.data


def _source(view: Inventory, subject: Subject) -> Manifest | None:
    if isinstance(subject, Rendering):
        return view.applied(subject.kustomization.source)
    request = subject.request
    return (request.inline or view.applied(request.source)) if request else subject.manifest


def _wanted(view: Inventory, subject: Subject) -> object:
    """All that decides what the unseen thing gives."""
    source = _source(view, subject)
    content = [value_at(source.masked, "spec", name) for name in CONTENT_FIELDS] if source else []
    if isinstance(subject, Rendering):
        owner = subject.kustomization
        return owner.label, content, owner.spec.get("path"), _remotes(subject)
    asked = [subject.request.spec.get(key) for key in ("chart", "version") if subject.request]
    renderers = list_at(subject.manifest.data, "spec", "postRenderers")
    return subject.manifest.label, content, asked, subject.values.data, renderers


def _open_addresses(base: Inventory) -> set[str]:
    """Those that the target branch uses without a login. They evidently work from the cluster."""
    sources = {each.id: each for kind in REF_FIELDS for each in base.of_kind(GROUP, kind)}
    sources = {i: each for i, each in sources.items() if not logs_in(each.data.get("spec") or {})}
    found = {address_of(each.data, None) for each in sources.values()}
    for user in (*base.of_kind(*HELM_RELEASE), *base.of_kind(GROUP, "HelmChart")):
        spec = value_at(user.data, "spec", "chart", "spec") or user.data.get("spec")
        if source := sources.get(source_named(user.id, value_at(spec, "sourceRef"))):
            found.add(address_of(source.data, user.data))
        elif has_inline_source(user.data) and not logs_in(map_at(spec)):
            found.add(text_at(spec, "url").rstrip("/"))
    return found
