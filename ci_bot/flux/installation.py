"""A cluster's Flux: its version, its controllers, and their flags and feature gates."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace

from ci_bot.core.config.settings import ClusterSettings
from ci_bot.core.matching import labels_match
from ci_bot.core.objects import Json, ObjectId, map_at
from ci_bot.core.structs import struct
from ci_bot.kube.schemas.catalog import parse_version
from ci_bot.kube.schemas.flux_releases import NEWEST, nearest_release
from ci_bot.kube.schemas.flux_table import RELEASES, FluxRelease

KUSTOMIZE, HELM, SOURCE = "kustomize-controller", "helm-controller", "source-controller"
NOTIFICATION, WATCHER = "notification-controller", "source-watcher"
REFLECTOR, AUTOMATION = "image-reflector-controller", "image-automation-controller"
CONTROLLERS = (SOURCE, KUSTOMIZE, HELM, NOTIFICATION, REFLECTOR, AUTOMATION, WATCHER)

STRICT = "StrictPostBuildSubstitutions"

_BY_GROUP = {
    "kustomize.toolkit.fluxcd.io": KUSTOMIZE,
    "helm.toolkit.fluxcd.io": HELM,
    "source.toolkit.fluxcd.io": SOURCE,
    "notification.toolkit.fluxcd.io": NOTIFICATION,
    "image.toolkit.fluxcd.io": REFLECTOR,
    "source.extensions.fluxcd.io": WATCHER,
}
# Each gate, with the minor version of Flux 2 that brought it.
GATES = {
    controller: {
        gate: minor
        for minor, release in RELEASES.items()
        for gate in release.gates.get(controller.partition("-")[0], "").split()
    }
    for controller in (SOURCE, KUSTOMIZE, HELM)
}
# The flags that bear on a verdict. A change to any other needs no cluster-wide review.
FLAGS = (
    "default-service-account",
    "feature-gates",
    "no-cross-namespace-refs",
    "no-remote-bases",
    "watch-all-namespaces",
    "watch-label-selector",
)


def controller_of(identity: ObjectId) -> str:
    """Empty for an object that is not Flux's."""
    is_automation = identity.kind == "ImageUpdateAutomation"
    return AUTOMATION if is_automation else _BY_GROUP.get(identity.group, "")


@struct
class Controller:
    # Names and values, in the order of the command line.
    flags: tuple[tuple[str, str], ...] = ()
    # The label selectors of its further copies.
    shards: tuple[str, ...] = ()

    def value(self, flag: str) -> str:
        return dict(self.flags).get(flag, "")

    def has(self, flag: str) -> bool:
        return _is_true(self.value(flag))

    @property
    def gates(self) -> dict[str, bool]:
        lists = (value for name, value in self.flags if name == "feature-gates")
        pairs = (pair.partition("=") for each in lists for pair in each.split(",") if pair)
        return {name.strip(): _is_true(value) for name, _, value in pairs}


@struct
class Installation:
    # The minor version of Flux 2. None where git does not show it.
    shown_minor: int | None = None
    controllers: Mapping[str, Controller] = field(default_factory=dict)
    namespace: str = ""
    # Whether `controllers` has all that run, so that any other is known to be missing.
    is_whole: bool = False
    # The file that the version was read from, if no Kustomization applies that file.
    unlisted_file: str = ""
    strict_setting: bool | None = None
    from_snapshot: bool = False
    # It follows a range that also admits releases after the newest that we know.
    is_open: bool = False

    @property
    def minor(self) -> int:
        """The assumption is the last release that lets an undefined variable pass."""
        return self.shown_minor or 8

    @property
    def is_certain(self) -> bool:
        return self.shown_minor is not None and not self.unlisted_file

    @property
    def may_be_newer(self) -> bool:
        """Than the newest release that we know."""
        return self.is_open or not self.is_certain or self.minor > NEWEST

    @property
    def release(self) -> FluxRelease:
        return nearest_release(self.minor)

    def __getitem__(self, name: str) -> Controller:
        return self.controllers.get(name, Controller())

    @property
    def strict(self) -> bool:
        if self.strict_setting is not None:
            return self.strict_setting
        return self[KUSTOMIZE].gates.get(STRICT, self.minor >= 9)

    @property
    def may_be_strict(self) -> bool:
        """It is from Flux 2.9 on, and nothing shows that the cluster's is older."""
        is_stated = self.strict_setting is not None or STRICT in self[KUSTOMIZE].gates
        return self.strict or not (is_stated or self.is_certain)

    @property
    def helm_applies_on_server(self) -> bool:
        """For a new release that does not say."""
        return self.minor >= 8 and not self[HELM].gates.get("UseHelm3Defaults")

    def lacks(self, controller: str) -> bool:
        return self.is_whole and controller in CONTROLLERS and controller not in self.controllers

    def unknown_gates(self) -> Iterator[tuple[str, str]]:
        """Controllers and gates. A controller that is given one exits at once."""
        for name, known in GATES.items():
            for gate in self[name].gates:
                if gate not in known or known[gate] > (self.shown_minor or known[gate]):
                    yield name, gate

    def passes_over(self, identity: ObjectId, data: Json) -> str:
        """The flag by which no copy of its controller sees an object, if there is one."""
        controller, labels = self[controller_of(identity)], map_at(data, "metadata", "labels")
        is_local = controller.value("watch-all-namespaces").lower() == "false"
        if is_local and self.namespace and identity.namespace not in ("", self.namespace):
            return "--watch-all-namespaces=false"
        selector = controller.value("watch-label-selector")
        if any(labels_match(each, labels) for each in (selector, *controller.shards)):
            return ""
        return f"--watch-label-selector={selector}"

    def configured(self, settings: ClusterSettings) -> "Installation":
        found = replace(self, strict_setting=settings.strict_substitution)
        version = parse_version(settings.flux_version)
        return (
            replace(found, shown_minor=version[1], unlisted_file="", is_open=False)
            if version
            else found
        )


def _is_true(word: str) -> bool:
    return word.strip().lower() in ("1", "t", "true")
