"""The `sources` section of the service's settings."""

import os
import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from ci_bot.core.config.service_fields import Patterns, Section, as_data, as_list, with_scheme
from ci_bot.core.config.sources import MEBIBYTE, SourceSettings


def _allowed_place(entry: str) -> str:
    place = entry.removeprefix("http://").removeprefix("https://").rstrip("/")
    if "/" in place:
        try:
            ip_network(place, strict=False)
        except ValueError:
            raise ValueError("takes hosts and networks such as 10.0.0.0/8, not paths") from None
    return entry


def _host_pattern(entry: str) -> str:
    if not re.fullmatch(r"[\w.*-]+(:\d+)?", entry):
        raise ValueError("takes hosts such as charts.corp.example or *.corp.example, not URLs")
    return entry


Hosts = Annotated[
    tuple[Annotated[str, AfterValidator(_host_pattern)], ...], BeforeValidator(as_list)
]


class HostCredential(Section):
    host: Annotated[str, Field(pattern=r"^[^/@\s*]+$")]
    username: str = "ci-bot"
    password: SecretStr
    password_file: str = Field(default="", repr=False)
    # Whom it serves. If empty, those that the allow-list names in full.
    repositories: Patterns = ()

    @model_validator(mode="before")
    @classmethod
    def _from_elsewhere(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        values = dict(given)
        if name := values.pop("password_env", ""):
            values["password"] = os.environ.get(str(name), "").strip()
        if file := values.pop("password_file", ""):
            path = Path(str(file)).expanduser().absolute()
            values["password_file"] = str(path)
            try:
                values["password"] = path.read_text("utf-8-sig").strip()
            except (OSError, UnicodeError) as error:
                why = error.strerror if isinstance(error, OSError) else "not UTF-8"
                # Not the path: it may be a password under the wrong key.
                raise ValueError(f"has a password_file that cannot be read: {why}") from None
        if not values.get("password"):
            raise ValueError("needs a password, a password_file, or a password_env that is set")
        return values


def _url_prefix(text: str) -> str:
    url = (text if "://" in text else f"oci://{text}").rstrip("/")
    if not re.fullmatch(r"(oci|https?)://[^/@\s*?#]+(/[^@\s*?#]+)?", url):
        raise ValueError("takes prefixes such as ghcr.io/org or https://host/path, without a login")
    return url


class MirrorSetting(Section):
    prefix: Annotated[str, AfterValidator(_url_prefix)]
    replacement: Annotated[str, AfterValidator(_url_prefix)]

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if self.prefix.startswith("oci://") != self.replacement.startswith("oci://"):
            raise ValueError("must replace a registry with a registry, and a URL with a URL")
        return self


class SourcesSection(Section):
    allow: Annotated[
        tuple[Annotated[str, AfterValidator(_allowed_place)], ...], BeforeValidator(as_list)
    ] = ()
    out_of_sight: Hosts = ()
    credentials: Annotated[tuple[HostCredential, ...], BeforeValidator(as_data)] = ()
    docker_config: FilePath | None = None
    docker_repositories: Patterns = ()
    mirrors: Annotated[tuple[MirrorSetting, ...], BeforeValidator(as_data)] = ()
    check_images: bool = True
    ca_file: FilePath | None = None
    proxy: Annotated[SecretStr, with_scheme("http://", "https://")] = SecretStr("")
    no_proxy: Hosts = ()
    timeout_seconds: PositiveFloat = SourceSettings.timeout_seconds
    download_seconds: PositiveFloat = SourceSettings.download_seconds
    attempts: PositiveInt = SourceSettings.attempts
    wait_seconds: NonNegativeFloat = SourceSettings.wait_seconds
    max_download_mib: PositiveInt = SourceSettings.max_download_bytes // MEBIBYTE
    max_unpacked_mib: PositiveInt = SourceSettings.max_unpacked_bytes // MEBIBYTE
    max_files: PositiveInt = SourceSettings.max_files
