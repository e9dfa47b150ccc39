"""The change alters which clusters there are, or how ci-bot is to read them."""

from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME, SettingsFile, SettingsMistake
from ci_bot.core.findings import Location
from ci_bot.core.matching import matches, nearest
from ci_bot.core.objects import text_at
from ci_bot.core.text import code
from ci_bot.core.tools import cel
from ci_bot.flux.sources import repository_key, without_user
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    all_rules,
    check,
    error,
    not_checked,
    notice,
    warning,
)
from ci_bot.rules.api.lines import locate, locate_spec
from ci_bot.rules.api.objects import ClusterView, settings_of

INVALID_SETTINGS = error(
    "invalid-settings",
    summary="`.ci-bot.yaml` has a mistake",
    example="`variabels:`; a `branch` that does not exist",
    remedy="correct the line",
)
SETTINGS_CHANGED = notice(
    "settings-changed",
    summary="New settings count only once they are merged",
    example="`.ci-bot.yaml` is edited",
    remedy="try it with `ci-bot check --settings .ci-bot.yaml`",
)
CLUSTER_ABANDONED = warning(
    "cluster-abandoned",
    summary="A cluster loses the folder that its root builds",
    example="a cluster's folder is deleted or moved",
    remedy="if the cluster still runs, change its root's `path` first",
)
ROOT_SOURCE_CHANGES = warning(
    "root-source-changes",
    summary="A cluster will take its files from another repository",
    example="the root's GitRepository gets another URL",
    remedy="make sure that the repository is there",
)
CLUSTER_LEAVES_BRANCH = not_checked(
    "cluster-leaves-branch",
    summary="A cluster will follow another ref",
    example="the root's source changes to another branch or a tag",
    remedy="check that ref separately",
)


@check.fleet
def settings_mistakes(change: FleetChange) -> Iterator[Draft]:
    if change.comparison.host:
        return  # the fleet's settings count, and a tenant's are not read
    base, head = change.comparison.base, change.comparison.head
    clusters = {*change.names, *(each.name for each in change.unaffected)}
    old = {mistake.message for mistake in _mistakes(settings_of(base), None)}
    edited = base.files.get(FILE_NAME) != head.files.get(FILE_NAME)
    mistakes = list(
        _mistakes(settings_of(head), None if change.narrowed or not edited else clusters)
    )
    mistakes += _missing_branches(settings_of(head), change)
    old |= {each.message for each in _missing_branches(settings_of(base), change)}
    if edited:
        mistakes += bad_expressions(settings_of(head))
        old |= {each.message for each in bad_expressions(settings_of(base))} if mistakes else set()
    for line, message, hint in mistakes:
        draft = INVALID_SETTINGS.at(Location(FILE_NAME, line), message, hint)
        yield draft.new_if(message not in old)
    if (
        edited
        and not mistakes
        and FILE_NAME in head.files
        and settings_of(head).settings != change.settings
    ):
        yield SETTINGS_CHANGED.at(
            Location(FILE_NAME),
            f"Settings come from the target branch, so this change to {code(FILE_NAME)} counts "
            "once it is merged.",
            f"To try it now, run {code('ci-bot check --settings ' + FILE_NAME)}.",
        )


def _mistakes(file: SettingsFile, clusters: set[str] | None) -> Iterator[SettingsMistake]:
    yield from file.mistakes
    for index, setting in enumerate(file.settings.rules):
        known = [*all_rules(), *(each.rule_id for each in file.settings.house_rules)]
        if not any(matches(setting.rule, each) for each in known):
            close = nearest(setting.rule, known)
            hint = f"Did you mean {code(close)}?" if close else "Each finding shows its rule's id."
            yield SettingsMistake(
                file.line_of("rules", index, "rule"),
                f"There is no rule {code(setting.rule)}.",
                hint,
            )
    for name, cluster in file.settings.clusters.items():
        if (
            clusters is not None
            and name not in clusters
            and cluster.path is None
            and not cluster.ignore
        ):
            close = nearest(name, clusters)
            hint = f"Did you mean {code(close)}?" if close else "Give it a `path`."
            yield SettingsMistake(
                file.line_of("clusters", name), f"No cluster {code(name)} was found.", hint
            )


def _missing_branches(file: SettingsFile, change: FleetChange) -> Iterator[SettingsMistake]:
    for name, cluster in file.settings.clusters.items():
        if cluster.branch and change.comparison.lacks_branch(cluster.branch):
            yield SettingsMistake(
                file.line_of("clusters", name, "branch"),
                f"There is no branch {code(cluster.branch)} for {code(name)} to follow.",
                "Correct the name. Until then, the cluster is checked as if it were not set.",
            )


@check.cluster
def changed_root_sources(change: Change) -> Iterator[Draft]:
    if change.base is None:
        return
    old, new = (text_at(side.cluster.own_source.spec, "url") for side in (change.base, change.head))
    if old and new and repository_key(old) != repository_key(new):
        source = change.head.cluster.own_source.manifest
        yield ROOT_SOURCE_CHANGES.at(
            locate(source, "spec", "url") if source else _root_location(change.head),
            f"The cluster will take its files from {code(without_user(new))} instead of "
            f"{code(without_user(old))}. What is there was not checked, and if the address is "
            "wrong, no later commit here can repair it.",
            "Make sure that the repository is there, with this commit, and that Flux may read it.",
            key=repository_key(new),
        )


@check.fleet
def failed_root_patches(change: FleetChange) -> Iterator[Draft]:
    for cluster in () if change.comparison.host else change.clusters:
        for whose, said in cluster.head.cluster.failed_patches.items():
            line = settings_of(change.comparison.head).line_of("patches")
            at = (
                Location(FILE_NAME, line)
                if whose == FILE_NAME
                else cluster.head.cluster.root.declared_at
            )
            message = (
                f"A patch in {code(whose)} fails, and was left out: "
                f"{code(said.partition('[patch')[0].strip())}."
            )
            draft = INVALID_SETTINGS.at(at, message, "Correct the patch, or narrow its `target`.")
            # The file's patches come from the target branch, so no change is to blame for them.
            old = whose == FILE_NAME or bool(
                cluster.base and whose in cluster.base.cluster.failed_patches
            )
            yield draft.new_if(not old).on(cluster.name)


@check.fleet
def lost_clusters(change: FleetChange) -> Iterator[Draft]:
    for cluster in change.abandoned:
        draft = CLUSTER_ABANDONED.at(
            _root_location(cluster),
            f"This change removes {code(cluster.cluster.root.path)}. If that cluster still runs, "
            "Flux fails there with `path not found`, deletes nothing, and takes no later change.",
            "Before moving the folder, change the root's `path` while the old folder still exists.",
        )
        yield draft.on(cluster.name)
    for each in change.clusters:
        before, after = each.base and each.base.cluster.follows, each.head.cluster.follows
        source = each.head.cluster.own_source.manifest
        if before and after and before != after:
            draft = CLUSTER_LEAVES_BRANCH.at(
                locate(source, "spec", "ref") if source else _root_location(each.head),
                f"The cluster will follow {code(after)} instead of {code(before)}. What that "
                "ref holds was not checked.",
            )
            yield draft.on(each.name)


def _root_location(view: ClusterView) -> Location | None:
    return locate_spec(next(iter(view.kustomizations.values())), "path")


def bad_expressions(file: SettingsFile) -> Iterator[SettingsMistake]:
    rules = file.settings.house_rules
    answers = cel.evaluate([(each.expression, None) for each in rules])
    for index, (rule, answer) in enumerate(zip(rules, answers, strict=True)):
        if answer is not True:
            yield SettingsMistake(
                file.line_of("house_rules", index, "expression"),
                f"The expression of {code(rule.id)} is not valid: {code(answer)}.",
                "Write CEL over `object`, `oldObject` and `cluster` that gives true or false.",
            )
