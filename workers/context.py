"""What a worker's parent process makes once, and every job inherits by the fork."""

import gc
import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from redis import Redis

from ci_bot.core.config.service import FORGE_NAMES, ForgeSettings, Settings
from ci_bot.core.config.service_loader import BadSettings, load
from ci_bot.core.config.source_loader import for_the_service
from ci_bot.core.findings import Finding, Severity
from ci_bot.core.report import Action, ObjectDiff, Report, Revisions
from ci_bot.core.tools.programs import HELM, KUSTOMIZE
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.kube.schemas.catalog import built_in_schema, crd_schema, flux_crds, served_versions
from ci_bot.kube.schemas.validation import validate
from ci_bot.report import html, markdown
from ci_bot.review.pipeline import Options
from ci_bot.service import metrics

# These load their modules on first use, which every job would pay for anew.
_LAZY_PACKAGES = (
    "ci_bot.kube",
    "ci_bot.flux",
    "ci_bot.engine",
    "ci_bot.rules",
    "ci_bot.review",
    "gitlab.v4.objects",
)
_WITH_A_KUBERNETES_CLIENT = ("ci_bot.kube.live.", "ci_bot.engine.inventory.snapshot_taking")
_USUAL_KINDS = (("apps/v1", "Deployment"), ("v1", "ConfigMap"), ("v1", "Service"))
_USUAL_FLUX_GROUPS = ("helm", "kustomize", "source")


@dataclass(frozen=True)
class WorkerContext:
    settings: Settings
    apiserver: ApiServer | None
    config: Path | None

    def options(self, valkey: Redis, forge: str, repository: str) -> Options:
        """How the service reviews that repository."""
        return Options(
            offline=self.settings.offline,
            sources=for_the_service(self.settings, forge, repository),
            apiserver=self.apiserver,
            crd_folders=self.settings.crd_folders,
            stage=partial(metrics.timed, valkey),
        )


_current: ContextVar[WorkerContext] = ContextVar("current")


def preload(settings: Settings) -> None:
    _import_everything()
    if any(forge.live for forge in settings.forges.values()):
        importlib.import_module("ci_bot.kube.live.dry_run")
    _compile_templates()
    _compile_schemas()
    gc.collect()
    gc.freeze()  # or each fork's first collection would copy all of this memory


@contextmanager
def prepared(
    settings: Settings, config: Path | None, shared: ApiServer | None
) -> Iterator[WorkerContext]:
    """A `shared` server comes from a parent process, which has done the preloading too."""
    KUSTOMIZE.path()
    HELM.path()
    with shared or ApiServer() as apiserver:
        if settings.apiserver:
            apiserver.start()
        if not shared:
            preload(settings)
        _current.set(WorkerContext(settings, apiserver if settings.apiserver else None, config))
        yield current()


def current() -> WorkerContext:
    return _current.get()


def renew_tokens() -> None:
    """A token that is replaced in its file is used without a restart."""
    with suppress(BadSettings):  # as while the file is being written
        old, new = current().settings, load(current().config)
        forges = {name: _renewed(own, new.forges.get(name)) for name, own in old.forges.items()}
        sections: dict[str, object] = {name: forges.pop(name) for name in FORGE_NAMES}
        settings = old.model_copy(update={**sections, "instances": forges})
        _current.set(replace(current(), settings=settings))


def _renewed(old: ForgeSettings, new: ForgeSettings | None) -> ForgeSettings:
    if new and new.token and new.url == old.url:
        return old.model_copy(update={"token": new.token})
    return old


def _import_everything() -> None:
    for name in _LAZY_PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.startswith(_WITH_A_KUBERNETES_CLIENT):
                importlib.import_module(module.name)


def _compile_templates() -> None:
    """By using each once. Compiling takes longer than a small review does."""
    finding, change = Finding("", Severity.ERROR, ""), ObjectDiff(Action.ADDED, "a/a", ("a",), "")
    report = Report(Revisions("", ""), ("a",), (finding,), (change,))
    markdown.render(report)
    markdown.finding(finding)
    markdown.changes([change], limit=None)
    html.render(report)


def _compile_schemas() -> None:
    """Those of the kinds that most changes have."""
    schemas = [built_in_schema(*each) for each in _USUAL_KINDS]
    for group in _USUAL_FLUX_GROUPS:
        for crd in flux_crds(f"{group}.toolkit.fluxcd.io").values():
            schemas += [crd_schema(crd, version) for version in served_versions(crd)]
    for schema in filter(None, schemas):
        validate({"metadata": {"name": "a"}}, schema)
