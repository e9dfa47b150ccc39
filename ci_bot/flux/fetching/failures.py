"""Why something could not be fetched. Messages are ready for a report, and hold no credentials."""

from enum import Enum, auto

from ci_bot.core.config.sources import MEBIBYTE, SourceSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.text import code


class Cause(Enum):
    """What happened, apart from what that means for a verdict."""

    BROKEN = auto()  # it does not exist, or Flux cannot use it
    REFUSED = auto()  # its own host refuses a client without a login
    NO_LOGIN = auto()  # ci-bot lacks a login, which says nothing about Flux
    UNKNOWN_HOST = auto()
    NOT_ALLOWED = auto()
    UNTRUSTED = auto()
    OUT_OF_SIGHT = auto()  # nobody was asked, on the user's own word
    OUTAGE = auto()
    OTHER = auto()  # such as a limit of ours, or a gap in a mirror


class FetchFailed(CiBotError):
    cause = Cause.OTHER
    # It should have worked, so it is tried again and never taken for an answer.
    transient = False

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class Broken(FetchFailed):
    """Flux would fail in the same way."""

    cause = Cause.BROKEN


class NotFound(Broken):
    """The server says that the version, tag or file does not exist."""


class MissingOrHidden(NotFound):
    """Servers also say this of what is private, to those who may not see it."""


class NoSuchRepository(MissingOrHidden):
    pass


class Unavailable(FetchFailed):
    """The bot could not get it, which says nothing about the cluster."""


class OutOfSight(Unavailable):
    cause = Cause.OUT_OF_SIGHT


class Offline(OutOfSight):
    def __init__(self) -> None:
        super().__init__(
            "it is not in the cache, and `--offline` allows no download",
            "Run once without `--offline` to fill the cache.",
        )


class Denied(Unavailable):
    """The server wants credentials, or others."""

    cause = Cause.REFUSED


class NoLogin(Denied):
    """Whoever refused is not whom Flux asks, or not in the way that Flux asks."""

    cause = Cause.NO_LOGIN


class CredentialsRefused(Denied):
    transient = True


class OwnLoginFailed(NoLogin):
    """As `CredentialsRefused`, at a mirror or a proxy."""

    transient = True


class NotAllowed(Unavailable):
    """The service's policy forbids the address or the transport."""

    cause = Cause.NOT_ALLOWED


class TooLarge(Unavailable):
    pass


class BadDownload(Unavailable):
    """The answer is too slow, or is not what was asked for."""

    cause = Cause.OUTAGE
    transient = True


class Unreachable(Unavailable):
    """Another attempt may succeed."""

    cause = Cause.OUTAGE
    transient = True


class Throttled(Unreachable):
    """The server has said when to come back."""

    def __init__(self, host: str, status: int, seconds: float, settings: SourceSettings) -> None:
        super().__init__(
            f"{code(host)} answered with HTTP {status}, and wants ci-bot to wait over "
            f"{settings.wait_seconds:g} s",
            f"Try later, give ci-bot a login there, or raise {settings.name('wait_seconds')}.",
        )
        self.seconds = seconds


class NoAnswer(Unreachable):
    """The whole host is silent, not just one of its paths."""


class ConnectionRefused(NoAnswer):
    """Nothing listens there."""


class UnknownHost(ConnectionRefused):
    """A definite answer. The name may still resolve in the cluster's network."""

    cause = Cause.UNKNOWN_HOST
    transient = False


class Untrusted(Unavailable):
    """The server speaks no TLS, or its certificate does not hold."""

    cause = Cause.UNTRUSTED


def says_nothing_of_flux(refusal: Denied) -> NoLogin:
    return (OwnLoginFailed if refusal.transient else NoLogin)(refusal.message, refusal.hint)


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
