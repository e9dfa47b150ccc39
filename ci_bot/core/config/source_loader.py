"""Turns the `sources` settings, of the service or of the environment, into `SourceSettings`."""

import base64
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci_bot.core.config.sources import MEBIBYTE, Credential, SourceSettings
from ci_bot.core.objects import map_at, text_at

if TYPE_CHECKING:
    from ci_bot.core.config.service import Settings, SourcesSection


def for_the_service(settings: "Settings") -> SourceSettings:
    """The forges in use may be reached wherever they are."""
    forges = [
        each for each in (settings.github, settings.gitlab, settings.gitea) if each.can_log_in
    ]
    own = _converted(settings.sources)
    return replace(
        own,
        offline=settings.offline,
        allow=(*own.allow, *("/".join(forge.url.split("/")[:3]) for forge in forges)),
        ca_files=(*own.ca_files, *(str(forge.ca_file) for forge in forges if forge.ca_file)),
    )


def for_the_command_line(offline: bool) -> SourceSettings:
    own = SourceSettings()
    # Reading settings needs pydantic, which is slow to import.
    if given := {k: v for k, v in os.environ.items() if k.startswith("CI_BOT_SOURCES_")}:
        from ci_bot.core.config.service_loader import load

        own = _converted(load(None, given).sources)
    credentials = (*own.credentials, *_registry_logins())
    return replace(own, offline=offline, own_machine=True, credentials=credentials)


def _converted(section: "SourcesSection") -> SourceSettings:
    return SourceSettings(
        allow=section.allow,
        credentials=tuple(
            Credential(each.host, each.username, each.password.get_secret_value())
            for each in section.credentials
        ),
        ca_files=(str(section.ca_file),) if section.ca_file else (),
        proxy=section.proxy.get_secret_value(),
        timeout_seconds=section.timeout_seconds,
        download_seconds=section.download_seconds,
        attempts=section.attempts,
        max_download_bytes=section.max_download_mib * MEBIBYTE,
        max_unpacked_bytes=section.max_unpacked_mib * MEBIBYTE,
        max_files=section.max_files,
    )


def _registry_logins() -> Iterator[Credential]:
    """What `helm registry login` and `docker login` wrote into their files."""
    home = Path(os.path.expanduser("~"))
    helm = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "helm/registry/config.json")
    docker = Path(os.environ.get("DOCKER_CONFIG") or home / ".docker", "config.json")
    for file in (Path(os.environ.get("HELM_REGISTRY_CONFIG") or helm), docker):
        try:
            for name, login in map_at(json.loads(file.read_bytes()), "auths").items():
                user, _, password = base64.b64decode(text_at(login, "auth")).decode().partition(":")
                if password:
                    yield Credential(name.rpartition("://")[2].partition("/")[0], user, password)
        except (OSError, ValueError):
            continue
