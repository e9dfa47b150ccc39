"""The service's settings. app.yaml describes each one."""

import base64
import re
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    IPvAnyNetwork,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.config.service_fields import (
    Patterns,
    Section,
    as_data,
    as_list,
    matches_repository,
    with_scheme,
)
from ci_bot.core.config.source_section import SourcesSection

_SEGMENT = r"\.*[\w-][\w.+-]*"
REPOSITORY_PATH = rf"{_SEGMENT}(/{_SEGMENT})+"
ForgeName = Literal["github", "gitlab", "gitea"]
FORGE_NAMES: tuple[ForgeName, ...] = get_args(ForgeName)
# Of an instance of a forge. The sections `github`, `gitlab` and `gitea` are instances too.
INSTANCE_NAME = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"
_PEM = re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)([^-]+)(-----END [A-Z ]*PRIVATE KEY-----)")


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("must be an address such as https://host or https://host/prefix")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or password")
    return url.rstrip("/")


def one_word(secret: SecretStr) -> SecretStr:
    # HTTP libraries quote a header that they refuse, which would put the token in the log.
    if not all("!" <= character <= "~" for character in secret.get_secret_value()):
        raise ValueError("holds a space, a line break or a character that is not ASCII")
    return secret


def _as_names(value: object) -> object:
    """Only commas part them, since a label may hold spaces."""
    if not isinstance(value, str):
        return value
    return [name.strip() for name in value.split(",") if name.strip()]


def _as_pem(key: SecretStr) -> SecretStr:
    """An environment file holds one line: with `\\n` or spaces for the breaks, or in base64."""
    text = key.get_secret_value()
    if "-----" not in text:
        with suppress(ValueError):
            text = base64.b64decode(text).decode()
    if not (parts := _PEM.search(re.sub(r"\\+[nr]", " ", text))):
        return key
    lines = textwrap.wrap("".join(parts[2].split()), 64)
    return SecretStr("\n".join([parts[1], *lines, parts[3]]))


def _fleet_name(name: str) -> str:
    if not re.fullmatch(rf"{REPOSITORY_PATH}(@\S+)?", name):
        raise ValueError("takes fleets such as team/fleet or team/fleet@branch, not URLs")
    return name


Url = Annotated[str, AfterValidator(_web_address)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
FleetName = Annotated[str, AfterValidator(_fleet_name)]


class LiveCluster(Section):
    # In full: a pattern would hand the cluster to whoever makes a repository that matches.
    repository: Annotated[str, Field(pattern=rf"^{REPOSITORY_PATH}$")]
    cluster: Annotated[str, Field(min_length=1)]
    kubeconfig: Annotated[str, Field(pattern=r"^[^\n]+$")]
    context: str = ""

    @property
    def access(self) -> Kubeconfig:
        return Kubeconfig(self.kubeconfig, self.context)


class ForgeSettings(Section):
    kind: ClassVar[ForgeName]

    url: Url = ""
    token: Annotated[SecretStr, AfterValidator(one_word)] = SecretStr("")
    webhook_secret: SecretStr = SecretStr("")
    poll_seconds: NonNegativeInt = 0
    ca_file: FilePath | None = None
    repositories: Patterns = ("*",)
    advisory: Patterns = ()
    watch: Patterns = ("*",)
    fleets: Annotated[dict[str, FleetName], BeforeValidator(as_data)] = Field(default={})
    skip_drafts: bool = False
    only_labels: Names = ()
    skip_labels: Names = ()
    only_authors: Names = ()
    skip_authors: Names = ()
    # Accounts that are programs, besides those that the forge marks as such.
    bots: Names = ("*[bot]", "*-bot", "*_bot", "renovate", "dependabot")
    only_targets: Names = ()
    skip_targets: Names = ()
    live: Annotated[tuple[LiveCluster, ...], BeforeValidator(as_data)] = ()

    @property
    def can_log_in(self) -> bool:
        return bool(self.url and self.token)

    @property
    def can_verify(self) -> bool:
        return bool(self.webhook_secret)

    @property
    def is_app(self) -> bool:
        """Whether the bot logs in as an installed app, rather than with a user's token."""
        return False

    @property
    def filters_by_label(self) -> bool:
        return bool(self.only_labels or self.skip_labels)

    @property
    def verify_tls(self) -> str | bool:
        return str(self.ca_file) if self.ca_file else True

    def allows(self, repository: str) -> bool:
        return matches_repository(repository, self.repositories)

    @property
    def named(self) -> set[str]:
        """The repositories that the allow-list names in full, in lower case."""
        return {each.lower() for each in self.repositories if re.fullmatch(REPOSITORY_PATH, each)}

    @property
    def has_patterns(self) -> bool:
        return any(each.lower() not in self.named for each in self.repositories)

    def expects_flux(self, repository: str) -> bool:
        return repository.lower() in self.named or bool(self.fleet_of(repository))

    def is_advisory(self, repository: str) -> bool:
        return matches_repository(repository, self.advisory)

    def watches(self, repository: str) -> bool:
        return matches_repository(repository, self.watch)

    def fleet_of(self, repository: str) -> tuple[str, str] | None:
        """A tenant's fleet and its branch, which is empty for the default one."""
        for pattern, fleet in self.fleets.items():
            if matches_repository(repository, [pattern]):
                path, _, branch = fleet.partition("@")
                return None if path.lower() == repository.lower() else (path, branch)
        return None


class GiteaSettings(ForgeSettings):
    kind = "gitea"


class GitHubSettings(ForgeSettings):
    kind = "github"

    url: Url = "https://github.com"
    api_url: Url = ""
    app_id: PositiveInt | None = None
    private_key: Annotated[SecretStr, AfterValidator(_as_pem)] = SecretStr("")

    @property
    def can_log_in(self) -> bool:
        return bool(self.token or self.app_id)

    @property
    def is_app(self) -> bool:
        return bool(self.app_id)

    @property
    def api(self) -> str:
        host = urlsplit(self.url).hostname or ""
        hosted = host == "github.com" or host.endswith(".ghe.com")
        return self.api_url or (f"https://api.{host}" if hosted else f"{self.url}/api/v3")

    @field_validator("url")
    @classmethod
    def _without_the_api(cls, url: str) -> str:
        return url.removesuffix("/api/v3").replace("//api.github.com", "//github.com")

    @model_validator(mode="after")
    def _app_is_whole(self) -> Self:
        if bool(self.app_id) != bool(self.private_key):
            raise ValueError("needs both app_id and private_key to run as an App")
        if self.private_key and "PRIVATE KEY-----" not in self.private_key.get_secret_value():
            raise ValueError("has a private_key that is not PEM; name a file in private_key_file")
        return self


class GitLabSettings(ForgeSettings):
    kind = "gitlab"

    url: Url = "https://gitlab.com"
    signing_token: SecretStr = SecretStr("")
    pipeline_wait: NonNegativeInt = 3

    @property
    def can_verify(self) -> bool:
        return bool(self.webhook_secret or self.signing_token)

    @field_validator("url")
    @classmethod
    def _without_the_api(cls, url: str) -> str:
        return url.removesuffix("/api/v4")


FORGE_SECTIONS = {each.kind: each for each in (GitHubSettings, GitLabSettings, GiteaSettings)}


class ThreadSettings(Section):
    limit: NonNegativeInt = 10
    warnings: bool = False


class CommandSettings(Section):
    prefix: Annotated[str, Field(pattern=r"^/[A-Za-z][A-Za-z0-9_-]*$")] = "/ci-bot"
    per_minute: PositiveInt = 10
    author_may_override: bool = True


class ReportLogin(Section):
    username: str = "ci-bot"
    password: SecretStr = SecretStr("")
    # gunicorn drops a header whose name has an underscore.
    proxy_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]*$")] = ""
    proxies: Annotated[tuple[IPvAnyNetwork, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="after")
    def _proxy_is_whole(self) -> Self:
        if bool(self.proxy_header) != bool(self.proxies):
            raise ValueError("needs both proxy_header and proxies, the addresses that may send it")
        return self


class Settings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8080
    public_url: Url = ""
    redis_url: Annotated[SecretStr, with_scheme("redis://", "rediss://", "unix://")] = SecretStr("")
    valkey_dir: Path | None = None
    workers: PositiveInt = 2
    log_format: Literal["text", "json"] = "text"

    status_name: Annotated[str, Field(pattern=r"^\w[\w ./:()-]{0,99}$")] = "ci-bot"
    render_forks: bool = False
    offline: bool = False
    apiserver: bool = True
    warm_cache: bool = True
    crd_folders: Annotated[tuple[DirectoryPath, ...], BeforeValidator(as_list)] = ()
    job_timeout: PositiveInt = 600
    turn_seconds: NonNegativeFloat = 10
    retries: NonNegativeInt = 6
    refresh_delay: NonNegativeInt = 30
    sweep_interval: NonNegativeInt = 600
    report_days: PositiveInt = 14
    reports: ReportLogin = ReportLogin()
    threads: ThreadSettings = ThreadSettings()
    commands: CommandSettings = CommandSettings()
    sources: SourcesSection = SourcesSection()

    github: GitHubSettings = GitHubSettings()
    gitlab: GitLabSettings = GitLabSettings()
    gitea: GiteaSettings = GiteaSettings()
    # Further servers, or further logins to one, by name.
    instances: dict[str, ForgeSettings] = Field(default={})

    @property
    def forges(self) -> dict[str, ForgeSettings]:
        """Every instance by its name, whether it is in use or not."""
        return {"github": self.github, "gitlab": self.gitlab, "gitea": self.gitea, **self.instances}

    def forge(self, name: str) -> ForgeSettings:
        return self.forges[name]

    @property
    def least_poll_seconds(self) -> int:
        """0 if no forge is polled."""
        return min(filter(None, (each.poll_seconds for each in self.forges.values())), default=0)

    def same_server(self, name: str) -> dict[str, ForgeSettings]:
        """That instance, and the other logins to its server."""
        url = self.forge(name).url
        return {n: each for n, each in self.forges.items() if each.url == url and each.can_log_in}

    def live_clusters(self, name: str, repository: str) -> list[LiveCluster]:
        """They belong to the repository, whichever login reviews it."""
        listed = (each for forge in self.same_server(name).values() for each in forge.live)
        return [each for each in listed if each.repository.lower() == repository.lower()]

    def is_served(self, name: str, repository: str, entries: tuple[str, ...]) -> bool:
        """Whether a credential with these `repositories` is for that one of the instance."""
        logins = self.same_server(name) | {name: self.forge(name)}
        if not entries:
            return any(repository.lower() in each.named for each in logins.values())
        parts = (entry.rpartition(":") for entry in entries)
        patterns = [path for instance, _, path in parts if not instance or instance in logins]
        return matches_repository(repository, patterns)

    def through(self, name: str) -> Self:
        """With that instance in its forge's section, where the forge's package looks for it."""
        return self.model_copy(update={self.forge(name).kind: self.forge(name)})


def section_of(name: str) -> tuple[str, ...]:
    """Where in app.yaml an instance's settings are."""
    return (name,) if name in FORGE_NAMES else ("instances", name)
