"""Credentials as they are at this moment: from the settings, or Docker's files and helpers."""

import base64
import json
import subprocess
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.core.text import code
from ci_bot.flux.fetching.downloads import AskOnce

_HELPER_SECONDS = 30
# The registries that issue identity tokens, Azure's, take one as the password of this user.
_TOKEN_USER = "00000000-0000-0000-0000-000000000000"


class Logins:
    """For one review. Files are read at each use, and a helper is asked once for each host."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._once = AskOnce()
        # By host. It matters only if the host then asks for credentials.
        self.failures: dict[str, str] = {}

    def find(self, names: Set[str]) -> Credential | None:
        """`names` are the spellings of one host."""
        for each in self._settings.credentials:
            if each.host.lower() in names:
                return _current(each)
        found = (self._in_config(_read(file), names) for file in self._settings.docker_configs)
        return next(filter(None, found), None)

    def _in_config(self, config: Json, names: Set[str]) -> Credential | None:
        for server in map_at(config, "credHelpers"):
            if _host(server) in names and (helper := text_at(config, "credHelpers", server)):
                return self._from_helper(helper, server)
        # A change chooses the hosts, and some stores hand their token to any. So a store is asked
        # only about those that `docker login` has listed.
        for server, entry in map_at(config, "auths").items():
            if _host(server) in names:
                store = text_at(config, "credsStore")
                return (self._from_helper(store, server) if store else None) or _kept(server, entry)
        return None

    def _from_helper(self, helper: str, server: str) -> Credential | None:
        program = f"docker-credential-{helper}"
        return self._once((program, server), lambda: self._ask(program, server))

    def _ask(self, program: str, server: str) -> Credential | None:
        try:
            done = subprocess.run(
                [program, "get"],
                input=server.encode(),
                capture_output=True,
                cwd="/",  # not the checkout, whose files a helper might take for its settings
                timeout=_HELPER_SECONDS,
            )
            if b"credentials not found" in done.stdout:
                return None
            done.check_returncode()
            answer = json.loads(done.stdout)
            return _login(server, text_at(answer, "Username"), text_at(answer, "Secret"))
        except (OSError, subprocess.SubprocessError, ValueError) as error:
            # Its output may hold a secret, so none is passed on.
            what = "is not installed" if isinstance(error, FileNotFoundError) else "failed"
            self.failures[_host(server)] = f"{code(program)} {what}"
            return None


def _current(credential: Credential) -> Credential:
    """While its file is missing or empty, it is being replaced."""
    with suppress(OSError, UnicodeError):
        if credential.file and (password := Path(credential.file).read_text("utf-8-sig").strip()):
            return replace(credential, password=password)
    return credential


def _read(file: str) -> Json:
    try:
        return map_at(json.loads(Path(file).read_bytes()))
    except (OSError, ValueError):
        return {}


def _kept(server: str, entry: object) -> Credential | None:
    if token := text_at(entry, "identitytoken"):
        return _login(server, "<token>", token)
    try:
        user, _, password = base64.b64decode(text_at(entry, "auth")).decode().partition(":")
    except ValueError:
        return None
    return _login(
        server, user or text_at(entry, "username"), password or text_at(entry, "password")
    )


def _login(server: str, user: str, password: str) -> Credential | None:
    user = _TOKEN_USER if user == "<token>" else user
    return Credential(_host(server), user, password) if password else None


def _host(server: str) -> str:
    return server.rpartition("://")[2].partition("/")[0].lower()
