"""Turns the `sources` settings, of the service or of the environment, into `SourceSettings`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci_bot.core.config.sources import MEBIBYTE, Credential, Mirror, SourceSettings

if TYPE_CHECKING:
    from ci_bot.core.config.service import Settings
    from ci_bot.core.config.source_section import SourcesSection


def for_the_service(settings: "Settings", forge: str = "", repository: str = "") -> SourceSettings:
    """With only the credentials that serve that repository of that instance.

    The forges in use may be reached wherever they are, but their tokens stay out of it.
    """

    def serves(entries: tuple[str, ...]) -> bool:
        return bool(repository) and settings.is_served(forge, repository, entries)

    section = settings.sources
    served = tuple(each for each in section.credentials if serves(each.repositories))
    own = _converted(section.model_copy(update={"credentials": served}))
    docker_configs = own.docker_configs or _logins_of_the_service()
    forges = [each for each in settings.forges.values() if each.can_log_in]
    return replace(
        own,
        offline=settings.offline,
        docker_configs=docker_configs if serves(section.docker_repositories) else (),
        allow=(*own.allow, *("/".join(forge.url.split("/")[:3]) for forge in forges)),
        ca_files=(*own.ca_files, *(str(forge.ca_file) for forge in forges if forge.ca_file)),
    )


def idle_credentials(settings: "Settings") -> list[str]:
    """A sentence for each credential that serves no repository."""
    if any(each.named for each in settings.forges.values() if each.can_log_in):
        return []
    section = settings.sources
    idle = [
        f"The credentials for {each.host} serve no repository. Set their `repositories`."
        for each in section.credentials
        if not each.repositories
    ]
    if (section.docker_config or _logins_of_the_service()) and not section.docker_repositories:
        idle.append("Docker's logins serve no repository. Set `sources.docker_repositories`.")
    return idle


def for_the_command_line(offline: bool) -> SourceSettings:
    given = {k: v for k, v in os.environ.items() if k.startswith("CI_BOT_SOURCES_")}
    own = SourceSettings(check_images=not given)
    # Reading settings needs pydantic, which is slow to import, so the commonest does without.
    if given and given != {"CI_BOT_SOURCES_CHECK_IMAGES": "false"}:
        from ci_bot.core.config.service_loader import load

        own = _converted(load(None, given).sources)
    configs = (*own.docker_configs, *_logins_of_the_user())
    return replace(own, offline=offline, own_machine=True, docker_configs=configs)


def _converted(section: "SourcesSection") -> SourceSettings:
    return SourceSettings(
        allow=section.allow,
        out_of_sight=section.out_of_sight,
        credentials=tuple(
            Credential(
                each.host, each.username, each.password.get_secret_value(), each.password_file
            )
            for each in section.credentials
        ),
        docker_configs=(str(section.docker_config),) if section.docker_config else (),
        mirrors=tuple(Mirror(each.prefix, each.replacement) for each in section.mirrors),
        check_images=section.check_images,
        ca_files=(str(section.ca_file),) if section.ca_file else (),
        proxy=section.proxy.get_secret_value(),
        no_proxy=section.no_proxy,
        timeout_seconds=section.timeout_seconds,
        download_seconds=section.download_seconds,
        attempts=section.attempts,
        wait_seconds=section.wait_seconds,
        max_download_bytes=section.max_download_mib * MEBIBYTE,
        max_unpacked_bytes=section.max_unpacked_mib * MEBIBYTE,
        max_files=section.max_files,
    )


def _logins_of_the_user() -> tuple[str, str]:
    """The files of `helm registry login` and `docker login`."""
    home = Path(os.path.expanduser("~"))
    helm = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "helm/registry/config.json")
    docker = Path(os.environ.get("DOCKER_CONFIG") or home / ".docker", "config.json")
    return os.environ.get("HELM_REGISTRY_CONFIG") or str(helm), str(docker)


def _logins_of_the_service() -> tuple[str, ...]:
    """Never those in a home folder: whoever can push a branch gets the use of them."""
    folder = os.environ.get("DOCKER_CONFIG")
    return (f"{folder}/config.json",) if folder and os.path.isdir(folder) else ()
