"""The whole pipeline: two trees in, a Report out."""

import errno
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field, replace
from functools import partial
from pathlib import Path

from ci_bot.core import memo
from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.config.settings import SettingsFile, settings_of
from ci_bot.core.config.sources import OFFLINE, SourceSettings
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import Report
from ci_bot.core.structs import struct
from ci_bot.core.tools.runner import ToolStopped
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.diff.changes import Differ, grouped_changes
from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.engine.diff.digest import digest_of
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.upgrades import chart_upgrades
from ci_bot.engine.diff.versions import version_changes
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.validation.validator import Validator
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.review.account import account_of, inputs_of, states_of
from ci_bot.review.checking import Checked, load_rules, run_checks
from ci_bot.review.fixes import with_proven_fixes
from ci_bot.review.placing import as_the_author_sees
from ci_bot.review.redactor import Redactor


@struct
class Options:
    # Check what the change does not reach, too.
    everything: bool = False
    # Only these; all, if empty.
    clusters: tuple[str, ...] = ()
    # Folders that are roots, or hold some. No other cluster is checked.
    paths: tuple[str, ...] = ()
    offline: bool = False
    # Nobody will read the comment, so every new warning holds.
    unattended: bool = False
    # What may be fetched, and with which credentials. Nothing, unless the caller says so.
    sources: SourceSettings = OFFLINE
    # The caller owns it. Without one, the report says what was not checked.
    apiserver: ApiServer | None = None
    # Folders of CRDs on this machine, for every cluster.
    crd_folders: tuple[Path, ...] = ()
    # The real clusters that get a dry run, by name. Never for a fork's change.
    live: Mapping[str, Kubeconfig] = field(default_factory=dict)
    # In place of the target branch's .ci-bot.yaml.
    settings_file: SettingsFile | None = None
    # Told how many builds are done, and of how many known so far.
    on_progress: Callable[[int, int], None] | None = None
    # For tests: without them, everything is built, rendered and sent to the server.
    shortcuts: bool = True
    # Entered with the name of each stage.
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext

    def context(self, comparison: Comparison | None = None) -> BuildContext:
        return BuildContext(
            replace(self.sources, offline=self.offline or self.sources.offline),
            repository=comparison.repository if comparison else None,
            base=comparison.base if comparison else None,
            on_progress=self.on_progress,
            shortcuts=self.shortcuts,
        )


def review(comparison: Comparison, options: Options | None = None) -> Report:
    options = options or Options()
    started = time.monotonic()
    memo.trim()
    try:
        report = _reviewed(comparison, options)
    except (ToolStopped, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        from ci_bot.review.interruption import interrupted

        cause = str(error) if isinstance(error, ToolStopped) else "The disk is full."
        home = comparison.host.tree if comparison.host else comparison.base
        report = interrupted(
            comparison, (options.settings_file or settings_of(home)).settings, cause
        )
    return replace(report, seconds=time.monotonic() - started)


def _reviewed(comparison: Comparison, options: Options) -> Report:
    validator = Validator(options.apiserver, options.crd_folders, options.live)
    with options.context(comparison) as context, validator:

        def on_reached(view: Inventory) -> None:
            if options.apiserver:
                validator.expect(view, comparison.changed_paths)
            # The rules load while kustomize runs.
            context.once("rules", lambda: context.templating.submit(load_rules))

        def compare(
            sides: Comparison, repaired: Mapping[str, Collection[str]] | None = None
        ) -> FleetChange:
            return compare_fleet(
                sides,
                context,
                names=options.clusters,
                paths=options.paths,
                everything=options.everything,
                settings_file=options.settings_file,
                on_reached=on_reached,
                repaired=repaired,
            )

        def findings_of(change: FleetChange) -> Checked:
            as_last_built = partial(compare, change.comparison)
            return run_checks(change, validator, as_last_built, options.unattended)

        with options.stage("render"):
            change = compare(comparison)
        with options.stage("check"):
            # For a repair, `change` becomes the comparison with the last commit that built.
            change, _, everything_found, rules = checked = findings_of(change)
            findings = with_proven_fixes(
                checked, comparison, lambda copy: findings_of(compare(copy))
            )
        for each in change.clusters if options.everything else ():
            each.head.summarise()
        differ, versions = Differ(change.settings.hide_fields), version_changes(change)
        report = Report(
            comparison.revisions,
            clusters=change.names,
            findings=tuple(as_the_author_sees(findings, change)),
            changes=grouped_changes(change.clusters, differ),
            upgrades=chart_upgrades(change.clusters, differ),
            unaffected=change.unaffected,
            versions=versions,
            digest=digest_of(change, differ, versions),
            kustomizations=tuple(states_of(change, findings)),
            inputs=inputs_of(change),
            rules=rules,
            files=tuple(account_of(change, everything_found)),
            transient=any(each.transient for each in everything_found),
        )
        if report.unchecked_files:  # what is out of sight may do anything
            report = replace(report, digest=replace(report.digest, routine=False))
        return Redactor(change).report(report)
