"""Whether Helm installs a release or upgrades it, and what an upgrade carries over."""

from dataclasses import replace

from ci_bot.engine.objects.manifest import ReleaseInputs, Values
from ci_bot.engine.objects.rendering import Release
from ci_bot.flux.helm import release as rules
from ci_bot.flux.helm.release import INSTALL, UPGRADE
from ci_bot.flux.helm.template import tells_upgrades_apart


def may_differ(release: Release) -> bool:
    """Whether an upgrade could give something else than an install."""
    data = release.manifest.data
    return (
        rules.is_set(data, UPGRADE, "preserveValues")
        or any(rules.is_set(data, action, "disableSchemaValidation") for action in rules.ACTIONS)
        or tells_upgrades_apart(release.chart.tree, release.values.data)
    )


def follow(release: Release, former: Release, has_failed: bool) -> None:
    """Makes it the successor of the same HelmRelease on the target branch."""
    if starts_anew(former, release):
        release.actions = (INSTALL,)
    elif has_failed or former.status == "failed":  # it may never have been installed
        release.actions = (UPGRADE, INSTALL)
    elif former.given != release.given:
        release.actions = (UPGRADE,)
        if rules.is_set(release.manifest.data, UPGRADE, "preserveValues"):
            release.values = _preserved(former.values, release.values)
            release.kept_defaults = _defaults(former)


def _defaults(release: Release) -> bytes | None:
    if not release.loaded:
        return None
    tree = release.chart.tree
    return tree.read("values.yaml") if "values.yaml" in tree.files else b""


def starts_anew(before: ReleaseInputs, after: ReleaseInputs) -> bool:
    return before.manifest.sends_to != after.manifest.sends_to or reinstalls(before, after)


def reinstalls(before: ReleaseInputs, after: ReleaseInputs) -> bool:
    """Whether helm-controller uninstalls the release first."""
    old, new = (rules.Identity.of(side.manifest.data) for side in (before, after))
    names = {side.chart.name for side in (before, after) if side.loaded}
    return old != new or (len(names) > 1 and not rules.takes_another_chart(after.manifest.data))


def _preserved(old: Values, new: Values) -> Values:
    """As `helm upgrade --reuse-values`."""
    return replace(
        new,
        data=rules.merge(old.data, new.data),
        secrets=old.secrets | new.secrets,
        unknown_names=list(dict.fromkeys([*new.unknown_names, *old.unknown_names])),
    )
