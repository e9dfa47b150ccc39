"""What may be fetched from outside the repository, with which credentials, within which limits."""

import base64
import hashlib
from dataclasses import field, replace

from ci_bot.core.structs import struct

MEBIBYTE = 1 << 20


@struct
class Credential:
    host: str  # with a port, unless it is the scheme's own
    username: str
    password: str = field(repr=False)
    # Where the password came from, and where a newer one may be by now.
    file: str = field(default="", compare=False)

    @property
    def basic(self) -> str:
        """As the value of an Authorization header."""
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


@struct
class Mirror:
    """Both are the start of a URL, with its scheme and without a final slash."""

    prefix: str
    replacement: str


@struct
class SourceSettings:
    # Use only the cache: no look-up and no connection.
    offline: bool = False
    # The command line may reach what its user can. The service may reach only HTTPS on public
    # addresses, and what `allow` names.
    own_machine: bool = False
    # host, host:port, *.domain or a network such as 10.0.0.0/8. With http:// in front, plain
    # HTTP is allowed too.
    allow: tuple[str, ...] = ()
    # Hosts that are never asked: host, host:port or *.domain.
    out_of_sight: tuple[str, ...] = ()
    credentials: tuple[Credential, ...] = ()
    # Files in the format of Docker's config.json, for hosts that `credentials` does not have.
    docker_configs: tuple[str, ...] = ()
    mirrors: tuple[Mirror, ...] = ()
    # Ask registries whether new images exist. Only a user's settings turn it on, as they do unless
    # told otherwise.
    check_images: bool = False
    # The change comes from a fork, and so gets no credentials.
    fork: bool = False
    # Certificates to trust besides the system's.
    ca_files: tuple[str, ...] = ()
    # The service's HTTP proxy. The command line follows the usual variables.
    proxy: str = field(default="", repr=False)
    # Hosts that are reached without it, written as in `out_of_sight`.
    no_proxy: tuple[str, ...] = ()
    # The longest silence of a server, and the longest download.
    timeout_seconds: float = 15
    download_seconds: float = 120
    attempts: int = 3
    # How long in all a host may tell one review to wait.
    wait_seconds: float = 60
    max_download_bytes: int = 256 * MEBIBYTE
    max_unpacked_bytes: int = 512 * MEBIBYTE
    max_files: int = 100_000

    @property
    def reach(self) -> str:
        """Stands for all that decides what can be fetched, and so belongs in a cache's key."""
        if self.own_machine:
            return "user"
        # A password in a file is replaced as often as hourly, and its account stays the same.
        rights: list[object] = [
            (c.host, c.username, c.file or c.password) for c in self.credentials
        ]
        rights += self.docker_configs
        return hashlib.sha256(repr((rights, self.allow)).encode()).hexdigest()

    def name(self, setting: str) -> str:
        """Where the reader of a report would change a setting."""
        if self.own_machine:
            return f"`CI_BOT_SOURCES_{setting.upper()}`"
        return f"`sources.{setting}` in the bot's `app.yaml` (then restart it)"

    def for_a_fork(self) -> "SourceSettings":
        return replace(self.without_credentials(), fork=True)

    def without_credentials(self) -> "SourceSettings":
        return replace(self, credentials=(), docker_configs=())


OFFLINE = SourceSettings(offline=True)
