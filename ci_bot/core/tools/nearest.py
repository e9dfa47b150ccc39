"""The Helm and the API server that come nearest to a cluster's own. `.version` says which."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace

from ci_bot.core.errors import CiBotError
from ci_bot.core.memo import memoized
from ci_bot.core.tools.programs import HELM, KUBE_APISERVER, KUBERNETES_RELEASES, Program

# A mirror of the makers' releases, or `off`.
RELEASES_SETTING = "CI_BOT_KUBERNETES_RELEASES"

# On conda-forge: one build of each minor version, besides the pinned one.
_BUILDS = {
    HELM: ("3.14.4", "3.15.4", "3.16.4", "3.17.3", "3.18.5", "3.19.0", "4.0.5", "4.1.3"),
    KUBE_APISERVER: ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4"),
}


def helm_near(version: tuple[int, int]) -> Program:
    return _first_to_be_had(HELM, _by_distance(HELM, version))


def apiserver_near(version: tuple[int, int], *, offline: bool) -> Program:
    builds = _by_distance(KUBE_APISERVER, version)
    site = os.environ.get(RELEASES_SETTING, "").rstrip("/") or KUBERNETES_RELEASES
    if version == _minor(KUBE_APISERVER.version) or version < _minor(_BUILDS[KUBE_APISERVER][0]):
        return _first_to_be_had(KUBE_APISERVER, builds)
    assert KUBE_APISERVER.release
    program, checksums = (url.replace(KUBERNETES_RELEASES, site) for url in KUBE_APISERVER.release)
    # Every minor version has a release .0, so none needs to be looked up.
    released = replace(
        KUBE_APISERVER,
        version=f"{version[0]}.{version[1]}.0",
        release=(program, checksums),
        release_for=("amd64", "arm64"),
    )
    if released.is_installed or not (offline or site == "off" or sys.platform != "linux"):
        builds.insert(0, released)
    return _first_to_be_had(KUBE_APISERVER, builds)


def _by_distance(pinned: Program, wanted: tuple[int, int]) -> list[Program]:
    """The nearest build, and after it the pinned one and those that are installed."""

    def distance(version: str) -> tuple[int, int]:
        major, minor = _minor(version)
        return abs(major - wanted[0]), abs(minor - wanted[1])

    versions = sorted((pinned.version, *_BUILDS[pinned]), key=distance)
    nearest, *others = (
        pinned if each == pinned.version else replace(pinned, version=each, release_for=())
        for each in versions
    )
    return [nearest, *(each for each in others if each == pinned or each.is_installed)]


def _first_to_be_had(pinned: Program, builds: Iterable[Program]) -> Program:
    """The user's own binary always wins. The pinned one is installed only once it is run."""
    if os.environ.get(pinned.setting):
        return pinned
    return next((each for each in builds if each == pinned or _can_be_had(each)), pinned)


@memoized
def _can_be_had(program: Program) -> bool:
    try:
        program.path()
    except (CiBotError, OSError):  # no network, or a folder that cannot be written to
        return False
    return True


def _minor(version: str) -> tuple[int, int]:
    major, minor, _ = version.split(".")
    return int(major), int(minor)
