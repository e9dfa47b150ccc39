"""What the checks of one review share: the server, folders of CRDs, and results so far."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.objects import Json
from ci_bot.engine.manifest import Manifest
from ci_bot.engine.view import ClusterView
from ci_bot.kube.apiserver.server import ApiServer, ServerUnavailable
from ci_bot.kube.apiserver.trials import AccessResult, AccessTrial, PodTrial, PodVerdict
from ci_bot.kube.schemas.catalog import Version, parse_version

if TYPE_CHECKING:
    from ci_bot.kube.apiserver.questions import PolicyTrial, PolicyTrialResult, Question, Verdict
    from ci_bot.kube.apiserver.session import Session
    from ci_bot.kube.apiserver.store import Store
    from ci_bot.kube.dry_runs import DryRun, Reply
    from ci_bot.kube.live.dry_run import LiveClusters

_Trial = TypeVar("_Trial")
_Result = TypeVar("_Result")


class Validator:
    def __init__(
        self,
        server: ApiServer | None = None,
        crd_folders: tuple[Path, ...] = (),
        live: Mapping[str, Kubeconfig] | None = None,
    ) -> None:
        self._server = server
        self._session: Session | None = None
        self._started: set[Version | None] = set()
        self.crd_folders = crd_folders
        # Why the server gives no verdicts, once that has happened.
        self.failure = ""
        # The real clusters that may be asked, and the objects on which they have given a verdict.
        self.live = live or {}
        self.judged_live: set[Manifest] = set()
        self._live_clusters: LiveClusters | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._session:
            self._session.close(tidy=error is None)
        if self._live_clusters:
            self._live_clusters.close()

    def dry_run(self, requests: "Mapping[str, list[DryRun]]") -> "dict[str, list[Reply]]":
        """On the real clusters, by their names."""
        if not any(requests.values()):
            return {name: [] for name in requests}
        from ci_bot.kube.live.dry_run import LiveClusters

        self._live_clusters = self._live_clusters or LiveClusters(self.live)
        return self._live_clusters.ask(requests)

    def expect(self, view: ClusterView) -> None:
        """Something has changed there: have its server start while the builds go on."""
        version = kubernetes_version(view)
        if self._server and version not in self._started:
            self._started.add(version)
            self._server.start(version)

    def ask(self, view: ClusterView, question: "Question") -> "Verdict | None":
        if not self._server:
            return None
        from ci_bot.kube.apiserver.session import Session

        self._session = self._session or Session(self._server)
        try:
            return self._session.ask(replace(question, kubernetes=kubernetes_version(view)))
        except ServerUnavailable as failure:
            self.failure = str(failure)
            return None

    def try_policies(self, view: ClusterView, trial: "PolicyTrial") -> "PolicyTrialResult | None":
        if not self._server:
            return None
        from ci_bot.kube.apiserver.session import Session

        self._session = self._session or Session(self._server)
        try:
            return self._session.try_policies(trial, kubernetes_version(view))
        except ServerUnavailable as failure:
            self.failure = str(failure)
            return None

    def try_pods(self, view: ClusterView, trial: PodTrial) -> list[PodVerdict | None] | None:
        from ci_bot.kube.apiserver.pods import try_pods

        return self._run(view, try_pods, trial)

    def try_access(self, view: ClusterView, trial: AccessTrial) -> AccessResult | None:
        from ci_bot.kube.apiserver.access import try_access

        return self._run(view, try_access, trial, rbac=True)

    def with_defaults(
        self, view: ClusterView, objects: list[tuple[Json, Json | None]]
    ) -> list[Json] | None:
        from ci_bot.kube.apiserver.admission import with_defaults

        return self._run(view, with_defaults, objects)

    def _run(
        self,
        view: ClusterView,
        procedure: "Callable[[Store, _Trial], _Result]",
        trial: _Trial,
        *,
        rbac: bool = False,
    ) -> _Result | None:
        if not self._server:
            return None
        from ci_bot.kube.apiserver.session import Session

        self._session = self._session or Session(self._server)
        try:
            return self._session.run(procedure, trial, kubernetes_version(view), rbac=rbac)
        except ServerUnavailable as failure:
            self.failure = str(failure)
            return None

    @property
    def has_server(self) -> bool:
        return self._server is not None


def kubernetes_version(view: ClusterView) -> Version | None:
    return parse_version(view.cluster.settings.kubernetes_version)
