"""The kinds of value that the service's settings are made of."""

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
)

_SEGMENT = r"\.*[\w-][\w.+-]*"
REPOSITORY_PATH = rf"{_SEGMENT}(/{_SEGMENT})+"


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


def as_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def as_data(value: object) -> object:
    """From the environment, a map or a list of maps comes as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("must be JSON") from None


def _fleet_name(name: str) -> str:
    if not re.fullmatch(rf"{REPOSITORY_PATH}(@\S+)?", name):
        raise ValueError("takes fleets such as team/fleet or team/fleet@branch, not URLs")
    return name


def matches(repository: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(repository.lower(), pattern.lower()) for pattern in patterns)


Url = Annotated[str, AfterValidator(_web_address)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(as_list)]
FleetName = Annotated[str, AfterValidator(_fleet_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)
