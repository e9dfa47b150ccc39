"""The change alters which clusters there are, or how ci-bot is to read them."""

from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME, SettingsFile, SettingsMistake, settings_of
from ci_bot.core.findings import Location
from ci_bot.core.matching import matches, nearest
from ci_bot.core.text import code
from ci_bot.core.tools import cel
from ci_bot.rules.api import Draft, FleetChange, Trait, all_rules, check, error, notice

INVALID_SETTINGS = error(
    "invalid-settings",
    summary="`.ci-bot.yaml` has a mistake",
    example="`variabels:`; a `branch` that does not exist",
    remedy="correct the line",
    traits=Trait.FIXED,
)
SETTINGS_CHANGED = notice(
    "settings-changed",
    summary="New settings count only once they are merged",
    example="`.ci-bot.yaml` is edited",
    remedy="try it with `ci-bot check --settings .ci-bot.yaml`",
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
