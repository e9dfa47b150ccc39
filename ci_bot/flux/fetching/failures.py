"""Why something could not be fetched. Messages are ready for a report, and hold no credentials."""

from ci_bot.core.config.sources import MEBIBYTE, SourceSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.text import code


class FetchFailed(CiBotError):
    # It should have worked, so it is tried again and never taken for an answer.
    transient = False

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class Broken(FetchFailed):
    """Flux would fail in the same way."""


class NotFound(Broken):
    """The server says that the version, tag or file does not exist."""


class MissingOrHidden(NotFound):
    """Servers also say this of what is private, to those who may not see it."""


class NoSuchRepository(MissingOrHidden):
    pass


class Unavailable(FetchFailed):
    """The bot could not get it, which says nothing about the cluster."""


class Offline(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "it is not in the cache, and `--offline` allows no download",
            "Run once without `--offline` to fill the cache.",
        )


class Denied(Unavailable):
    """The server wants credentials, or others."""


class CredentialsRefused(Denied):
    transient = True


class NotAllowed(Unavailable):
    """The service's policy forbids the address or the transport."""


class TooLarge(Unavailable):
    pass


class BadDownload(Unavailable):
    """The answer is too slow, or is not what was asked for."""

    transient = True


class Unreachable(Unavailable):
    """Another attempt may succeed."""

    transient = True


class NoAnswer(Unreachable):
    """The whole host is silent, not just one of its paths."""


class ConnectionRefused(NoAnswer):
    """Nothing listens there."""


class UnknownHost(ConnectionRefused):
    """A definite answer. The name may still resolve in the cluster's network."""

    transient = False


class Untrusted(Unavailable):
    """The server speaks no TLS, or its certificate does not hold."""


def too_large(host: str, settings: SourceSettings) -> TooLarge:
    most = settings.max_download_bytes / MEBIBYTE
    return TooLarge(
        f"the download from {code(host)} is larger than {most:g} MiB",
        f"Raise {settings.name('max_download_mib')}.",
    )


def too_slow(host: str, settings: SourceSettings) -> BadDownload:
    return BadDownload(
        f"the download from {code(host)} took longer than {settings.download_seconds:g} s",
        f"Raise {settings.name('download_seconds')}.",
    )


def timed_out(host: str, settings: SourceSettings) -> NoAnswer:
    return NoAnswer(
        f"{code(host)} did not answer within {settings.timeout_seconds:g} s",
        f"Try again, or raise {settings.name('timeout_seconds')}.",
    )
