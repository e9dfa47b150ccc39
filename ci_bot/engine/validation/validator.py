"""What the checks of one review share: the server, folders of CRDs, and results so far."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.objects import Json
from ci_bot.core.tools.programs import KUBE_APISERVER
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.validation.kinds import Kinds
from ci_bot.engine.validation.subjects import Subject, subjects
from ci_bot.flux.kustomize.contents import groups_in
from ci_bot.kube.apiserver.harmless import with_any_image
from ci_bot.kube.apiserver.protocol import ServerUnavailable
from ci_bot.kube.apiserver.questions import (
    Objection,
    PolicyTrial,
    PolicyTrialResult,
    Question,
    Verdict,
)
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.kube.apiserver.trials import AccessResult, AccessTrial, PodTrial, PodVerdict
from ci_bot.kube.apiserver.verdicts import Verdicts
from ci_bot.kube.schemas.catalog import Version

if TYPE_CHECKING:
    from ci_bot.kube.apiserver.session import Session
    from ci_bot.kube.dry_runs import DryRun, Reply
    from ci_bot.kube.live.dry_run import LiveClusters

_Result = TypeVar("_Result")


class Validator:
    """Each question gives None without a server. What talks to one is imported on first need."""

    def __init__(
        self,
        server: ApiServer | None = None,
        crd_folders: tuple[Path, ...] = (),
        live: Mapping[str, Kubeconfig] | None = None,
    ) -> None:
        self._server = server
        self._session: Session | None = None
        self._verdicts = Verdicts(self._opened_ask)
        self._started: set[Version | None] = set()
        self._crd_folders = crd_folders
        self._kinds: dict[Inventory, Kinds] = {}
        # Why the server gives no verdicts, once that has happened.
        self.failure = ""
        # The real clusters that may be asked, and the objects on which they have given a verdict.
        self.live = live or {}
        self.judged_live: set[Manifest] = set()
        self._live_clusters: LiveClusters | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        is_spent = self._server is not None and self._server.for_one_review
        if self._server and is_spent:
            self._server.close()
        if self._session:
            self._session.close(tidy=error is None and not is_spent)
        if self._live_clusters:
            self._live_clusters.close()

    def kinds(self, view: Inventory) -> Kinds:
        if view not in self._kinds:
            self._kinds[view] = Kinds(view, self._crd_folders)
        return self._kinds[view]

    def subjects(self, change: Change) -> list[Subject]:
        base = self.kinds(change.base) if change.base else None
        return subjects(change, self.kinds(change.head), base)

    def dry_run(self, requests: "Mapping[str, list[DryRun]]") -> "dict[str, list[Reply]]":
        """On the real clusters, by their names."""
        if not any(requests.values()):
            return {name: [] for name in requests}
        from ci_bot.kube.live.dry_run import LiveClusters

        self._live_clusters = self._live_clusters or LiveClusters(self.live)
        return self._live_clusters.ask(requests)

    def expect(self, view: Inventory, changed: Collection[str]) -> None:
        """Starts its server early, if no verdict is kept yet or a custom object is edited."""
        if not (self._server and KUBE_APISERVER.is_at_hand):
            return  # too costly to install on a guess
        version = view.cluster.served_kubernetes
        texts = (view.tree.read(each) for each in changed if each in view.tree.files)
        groups = (each.rpartition("/")[0] for text in texts for each in groups_in(text))
        has_custom = any("." in e and not e.endswith((".k8s.io", ".fluxcd.io")) for e in groups)
        if version not in self._started and (has_custom or self._verdicts.is_empty()):
            self._started.add(version)
            self._server.start(version)

    def ask(self, view: Inventory, question: Question) -> Verdict | None:
        ask = self._verdicts.ask if view.cluster.context.shortcuts else self._opened_ask
        return self._unless_down(
            lambda: ask(replace(question, kubernetes=view.cluster.served_kubernetes))
        )

    def try_policies(self, view: Inventory, trial: PolicyTrial) -> PolicyTrialResult | None:
        return self._unless_down(lambda: self._policies(trial, view.cluster.served_kubernetes))

    def try_pods(self, view: Inventory, trial: PodTrial) -> list[PodVerdict | None] | None:
        return self._unless_down(lambda: self._pods(trial, view.cluster.served_kubernetes))

    def try_access(self, view: Inventory, trial: AccessTrial) -> AccessResult | None:
        return self._unless_down(lambda: self._access(trial, view.cluster.served_kubernetes))

    def with_defaults(
        self, view: Inventory, objects: list[tuple[Json, Json | None]]
    ) -> list[Json] | None:
        from ci_bot.kube.apiserver.admission import with_defaults

        return self._unless_down(
            lambda: self._opened().run(with_defaults, objects, view.cluster.served_kubernetes)
        )

    @property
    def has_server(self) -> bool:
        return self._server is not None

    def _policies(self, trial: PolicyTrial, version: Version | None) -> PolicyTrialResult:
        trial = self._verdicts.lighter(trial, version)
        asked = trial.policies, trial.namespaces, [(e.head, e.base, e.crd) for e in trial.questions]
        if recalled := self._verdicts.recall(asked, version):
            objections = [[Objection(*each) for each in some] for some in recalled]
            return PolicyTrialResult(frozenset(), [*objections])
        result = self._opened().try_policies(trial, version)
        if not result.invalid and None not in result.objections:
            self._verdicts.keep(asked, version, result.objections)
        return result

    def _pods(self, trial: PodTrial, version: Version | None) -> list[PodVerdict | None]:
        """Each object is judged alone, so each is remembered alone."""
        objects = list(map(with_any_image, trial.objects))
        singles = [trial._replace(objects=[each]) for each in objects]
        recalled = (self._verdicts.recall(each, version) for each in singles)
        verdicts = [PodVerdict(*each) if each else None for each in recalled]
        if unknown := [index for index, each in enumerate(verdicts) if not each]:
            from ci_bot.kube.apiserver.pods import try_pods

            rest = trial._replace(objects=[objects[index] for index in unknown])
            answers = self._opened().run(try_pods, rest, version)
            for index, verdict in zip(unknown, answers, strict=True):
                verdicts[index] = verdict
                if verdict and not verdict.refusal:
                    self._verdicts.keep(singles[index], version, verdict)
        return verdicts

    def _access(self, trial: AccessTrial, version: Version | None) -> AccessResult:
        if recalled := self._verdicts.recall(trial, version):
            return AccessResult(*recalled)
        from ci_bot.kube.apiserver.access import try_access

        result = self._opened().run(try_access, trial, version, rbac=True)
        self._verdicts.keep(trial, version, result)
        return result

    def _unless_down(self, ask: Callable[[], _Result]) -> _Result | None:
        try:
            return ask() if self._server else None
        except ServerUnavailable as failure:
            self.failure = str(failure)
            return None

    def _opened_ask(self, question: Question) -> Verdict:
        return self._opened().ask(question)

    def _opened(self) -> "Session":
        from ci_bot.kube.apiserver.session import Session

        assert self._server
        self._session = self._session or Session(self._server)
        return self._session
