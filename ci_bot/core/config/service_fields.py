"""What the sections of the service's settings are made of."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def with_scheme(*known: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        if url and not url.get_secret_value().startswith(known):
            raise ValueError(f"must start with {', '.join(known[:-1])} or {known[-1]}")
        return url

    return AfterValidator(check)


def as_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def as_data(value: object) -> object:
    """From the environment, a map or a list of maps comes as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("must be JSON") from None


def matches_repository(repository: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(repository.lower(), pattern.lower()) for pattern in patterns)


Patterns = Annotated[tuple[str, ...], BeforeValidator(as_list)]
