"""Fetching from a mirror what the repository names elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.images import DOCKER_HUB
from ci_bot.flux.fetching.failures import Denied, NotFound, Unavailable, says_nothing_of_flux
from ci_bot.flux.sources import without_user


def rewritten(url: str, settings: SourceSettings) -> str:
    """The longest prefix wins. It matches whole steps of a path."""
    plain = _usual_form(without_user(url))
    by_prefix = {_usual_form(each.prefix): each.replacement for each in settings.mirrors}
    fitting = [each for each in by_prefix if f"{plain}/".startswith(f"{each}/")]
    if not fitting:
        return url
    prefix = max(fitting, key=len)
    # An index that a mirror serves leads to that mirror's own files.
    is_there = by_prefix[prefix].startswith(prefix) and plain.startswith(f"{by_prefix[prefix]}/")
    return url if is_there else by_prefix[prefix] + plain.removeprefix(prefix)


@contextmanager
def mirrored(url: str, settings: SourceSettings) -> Iterator[str]:
    """Gives the URL to ask. What a mirror lacks, Flux may yet find at the original."""
    asked = rewritten(url, settings)
    try:
        yield asked
    except NotFound as failure:
        if asked == url:
            raise
        raise Unavailable(
            f"its mirror does not have it: {failure.message}",
            f"Check that it exists, and that the mirror in {settings.name('mirrors')} has it.",
        ) from None
    except Denied as failure:
        if asked == url:
            raise
        raise says_nothing_of_flux(failure) from None


def _usual_form(url: str) -> str:
    host, slash, path = url.removeprefix("oci://").partition("/")
    return f"oci://docker.io{slash}{path}" if host in DOCKER_HUB else url
