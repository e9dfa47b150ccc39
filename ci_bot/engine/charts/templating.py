"""Runs one release's chart as Helm would in its cluster, and judges what a failure proves."""

from collections.abc import Iterable
from dataclasses import field, replace

from ci_bot.core.errors import OverLimit
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, list_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.core.yaml.printing import as_json
from ci_bot.engine.charts.output import ChartObject, ChartRun
from ci_bot.engine.charts.served_apis import ServedApis
from ci_bot.engine.charts.values import doubted
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.faults import NotChecked, TemplateFailed
from ci_bot.engine.objects.manifest import Fault
from ci_bot.engine.objects.rendering import Release
from ci_bot.flux.helm import release as rules
from ci_bot.flux.helm.capabilities import Api, CapabilityQueries
from ci_bot.flux.helm.template import (
    TemplateJob,
    as_upgrade,
    tells_upgrades_apart,
    without_requirements,
    without_schema,
)
from ci_bot.flux.substitution import Resolved
from ci_bot.kube.schemas.catalog import parse_version
from ci_bot.kube.snapshot import APIS_FILE, CLUSTER_FILE

# Many charts ask about these. They come with the platform, so no chart is searched for them.
_PLATFORM_GROUPS = (".openshift.io", ".gke.io", "cloud.google.com")


@struct
class Outcome:
    objects: list[ChartObject] = field(default_factory=list)
    faults: tuple[Fault, ...] = ()
    doubts: tuple[NotChecked, ...] = ()
    # The chart fails with the APIs that were seen, and was told that it has all that it asks for.
    assumes_apis: bool = False
    # The chart fails for want of what the cluster's snapshot lacks.
    snapshot_fact: Location | None = None

    @property
    def has_failed(self) -> bool:
        return any(not isinstance(each, NotChecked) for each in self.faults)

    @property
    def essence(self) -> object:
        templated = (each for each in self.objects if not each.from_crds_folder)
        return [each.stable.text for each in templated], self.faults


class Templating:
    """Asks the cluster when it is made. Its methods are safe to run in another thread."""

    def __init__(self, index: ObjectIndex, release: Release, *, schema: bool = True) -> None:
        self.release, self._cluster = release, index.cluster
        self._schema = schema
        # By values: the first job that got as far as the chart's schema, and what that refused.
        self._validated: dict[str, tuple[TemplateJob, Fault | None]] = {}
        self._chart = release.chart.tree if release.loaded and release.ok else Tree.of({})
        if release.kept_defaults is not None:
            self._chart = self._chart.with_files({"values.yaml": release.kept_defaults})
        self._snapshot = None if release.manifest.sends_to else index.cluster.snapshot
        self._values_fact = _behind_values(index, release) if index.cluster.snapshot else None
        self._questions = CapabilityQueries(self._chart)
        asked = self._questions.custom(release.values.data)
        self._apis = ServedApis.in_git(index, asked, release.manifest.sends_to)

    def run(self, crds: Iterable[Json] = ()) -> Outcome:
        """With the APIs that git shows, and those of some more CRDs."""
        if not self.release.ok:
            return Outcome()
        apis = self._apis.with_crds(crds)
        outcome = self._any_action(apis.served)
        if outcome.faults and apis.open:
            # Git may not show a CRD that the cluster has, and some charts insist on one.
            generous = self._any_action(apis.served | apis.open)
            if not generous.faults and self._snapshot and apis.open <= apis.unlisted:
                return replace(outcome, snapshot_fact=self._snapshot.place(APIS_FILE))
            if not generous.faults:
                return replace(generous, assumes_apis=True)
        return replace(outcome, snapshot_fact=outcome.snapshot_fact or self._too_old(outcome))

    def _too_old(self, outcome: Outcome) -> Location | None:
        snapshot, version = self._snapshot, self._cluster.settings.kubernetes_version
        problems = (e.failure.problem for e in outcome.faults if isinstance(e, TemplateFailed))
        is_too_old = any(each.startswith("chart requires kubeVersion") for each in problems)
        if snapshot and is_too_old and version == snapshot.kubernetes_version:
            return snapshot.place(CLUSTER_FILE, "kubernetes")
        return None

    @property
    def asks_for_apis(self) -> bool:
        """Then its output depends on the cluster's CRDs, also on those that are seen."""
        return any(not each.group.endswith(_PLATFORM_GROUPS) for each in self._apis.asked)

    def open_groups(self, crds: Iterable[Json] = ()) -> set[str]:
        """Those that the chart asks about, and that are not seen."""
        groups = {each.group for each in self._apis.with_crds(crds).open}
        return {each for each in groups if not each.endswith(_PLATFORM_GROUPS)}

    def groups_that_matter(self, outcome: Outcome, crds: Iterable[Json] = ()) -> bool:
        """Whether the output would differ with them."""
        apis, groups = self._apis.with_crds(crds), self.open_groups(crds)
        if not (asked := {each for each in apis.open if each.group in groups}):
            return False
        other = self._any_action(apis.served | asked, crds_folder=False)  # it can be megabytes
        return outcome.assumes_apis or other.essence != outcome.essence

    def _any_action(self, apis: set[Api], crds_folder: bool = True) -> Outcome:
        failures = []
        for action in self.release.actions:
            job = self._job(action, apis)
            outcome = self._judged(replace(job, crds=job.crds and crds_folder))
            if not outcome.faults:
                return outcome
            failures.append(outcome)
        return failures[0]

    def _judged(self, job: TemplateJob) -> Outcome:
        release, made = self.release, self._validated_once(job)
        if not isinstance(made, Fault):
            return Outcome(made)
        fault = doubted(made, release.values, release.chart, self._cluster.settings)
        fault = replace(fault, failure=made) if isinstance(fault, NotChecked) else fault
        by_schema = isinstance(made, TemplateFailed) and made.failure.violations
        if isinstance(fault, NotChecked) and (by_schema or release.values.absent):
            lenient = without_requirements(job) if release.values.absent else job
            unchecked = self._objects(replace(lenient, schema=False))
            if not isinstance(unchecked, Fault):
                return Outcome(unchecked, doubts=(fault,))
        if self._values_fact and not isinstance(fault, NotChecked):
            # A syntax error, say, is sure whatever the snapshot's values are by now.
            unsure = replace(release.values, unknown_names=["snapshot"])
            doubt = doubted(made, unsure, release.chart, self._cluster.settings)
            if isinstance(doubt, NotChecked):
                return Outcome(faults=(fault,), snapshot_fact=self._values_fact)
        return Outcome(faults=(fault,))

    def _validated_once(self, job: TemplateJob) -> list[ChartObject] | Fault:
        """The chart's schema judges only the values, so other APIs or actions need not ask it."""
        if not (job.schema and self._schema):
            return self._objects(without_schema(job) if job.schema else job)
        values = as_json(job.values)
        first, refusal = self._validated.get(values, (job, None))
        if first.digest != job.digest:
            return refusal or self._objects(without_schema(job))
        made = self._objects(job)
        if isinstance(made, TemplateFailed) and made.failure.violations:
            self._validated[values] = job, made
        elif isinstance(made, list) or (isinstance(made, TemplateFailed) and made.failure.places):
            self._validated[values] = job, None
        return made

    def _job(self, action: str, apis: set[Api]) -> TemplateJob:
        data, settings = self.release.manifest.data, self._cluster.settings
        identity, version = rules.Identity.of(data), parse_version(settings.kubernetes_version)
        given = settings.kubernetes_version.removeprefix("v") if version else ""
        full = given or "{}.{}".format(*self._cluster.kubernetes)
        served = self._questions.served(
            version, apis, self._snapshot.apis if self._snapshot else None
        )
        job = TemplateJob(
            self._questions.answered_from(served),
            self.release.values.data,
            identity.name,
            identity.namespace,
            full + (".0" if full.count(".") < 2 else ""),
            served,
            crds=rules.installs_crds(data),
            schema=not rules.is_set(data, action, "disableSchemaValidation"),
            helm=self._cluster.flux_for(self.release.manifest.id).release.helm,
        )
        is_alike = self._cluster.context.shortcuts and not tells_upgrades_apart(
            job.chart, job.values
        )
        return job if is_alike or action != rules.UPGRADE else as_upgrade(job)

    def _objects(self, job: TemplateJob) -> list[ChartObject] | Fault:
        """Once for all clusters and both sides."""
        cluster, manifest = self._cluster, self.release.manifest
        renderers = list_at(manifest.data, "spec", "postRenderers")
        secrets = frozenset(self.release.values.secrets)
        flux = cluster.flux_for(manifest.id)
        strategy, only_crds = rules.post_render_strategy(manifest.data, flux), flux.minor >= 8
        run = ChartRun(cluster.context, job, renderers, secrets, strategy, only_crds)
        key = ("chart run", job.digest, as_json(renderers), secrets, strategy, only_crds)
        try:
            made = cluster.context.downloader.once(key, run.objects)
        except OverLimit as breach:
            label = code(manifest.label)
            return cluster.excuse(OverLimit(f"The chart of {label} was given up: {breach}"))
        has_hooks = not all(rules.is_set(manifest.data, a, "disableHooks") for a in rules.ACTIONS)
        if has_hooks or isinstance(made, Fault):
            return made
        return [each for each in made if not rules.is_hook(each.real.data)]


def _behind_values(index: ObjectIndex, release: Release) -> Location | None:
    """A line of the snapshot that supplies a value, or shows that a variable is not set."""
    variables = index.render(release.manifest.owner).variables
    facts: list[Location | None] = [*release.values.snapshot_facts]
    for use in release.manifest.uses:
        if (variable := variables.by_name.get(use.name)) and variable.holder:
            facts.append(variable.holder.snapshot_at)
        elif use.resolved in (Resolved.UNDEFINED, Resolved.DEFAULT):
            facts.append(variables.snapshot_at)
    return next(filter(None, facts), None)
