"""Stand-ins for values that cannot be known, or must not be shown.

They are bare YAML text in any position, so they pass through kustomize and later substitutions.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

_UNKNOWN = re.compile(r"⟦(\w+)⟧")
MASK = re.compile(r"⟦secret\.(\w*)\.([0-9a-f]+)⟧")
# A mask tells equal values from different ones within one run, and nothing about them.
_SALT = os.urandom(16)
_CIPHERTEXT = "ENC["


def unknown(name: str) -> str:
    return f"⟦{name}⟧"


def unknown_names(text: str) -> list[str]:
    return list(dict.fromkeys(_UNKNOWN.findall(text)))


def is_unknown(value: object) -> bool:
    """Whether a value is encrypted, or has a part that is only known in the cluster."""
    return isinstance(value, str) and ("⟦" in value or value.startswith(_CIPHERTEXT))


def is_ciphertext(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_CIPHERTEXT)


def holds_ciphertext(text: str) -> bool:
    """As a whole file does that SOPS has encrypted."""
    return is_ciphertext(text) or "ENC[AES256_GCM," in text


def as_placeholders(text: str) -> str:
    """Show each unknown value as the variable that it stands for."""
    return _UNKNOWN.sub(r"${\1}", text)


def mask(value: object, name: str = "") -> str:
    digest = hashlib.blake2b(repr(value).encode(), key=_SALT, digest_size=8).hexdigest()
    return f"⟦secret.{name}.{digest}⟧"


def for_people(text: str) -> str:
    hidden = MASK.sub(lambda match: f"<secret {match[1]}>" if match[1] else "<secret>", text)
    return as_placeholders(hidden)


def with_unquoted(secrets: Iterable[str]) -> set[str]:
    """Quotes around a whole value are gone once its text has been parsed."""
    return {form for secret in secrets for form in (secret, secret.strip("\"' ")) if form}


def mask_all(text: str, secrets: Iterable[str]) -> str:
    """Mask each occurrence of the given values, leaving alone the masks that are there."""
    found = sorted((form for form in with_unquoted(secrets) if form in text), key=len, reverse=True)
    if not found:
        return text
    pattern = "|".join([MASK.pattern, *map(re.escape, found)])
    return re.sub(pattern, lambda match: match[0] if match[2] else mask(match[0]), text)


def hide(value: Any, secrets: frozenset[str]) -> Any:
    """Mask the given texts wherever they occur in a JSON value."""
    if isinstance(value, dict):
        return {hide(key, secrets): hide(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [hide(each, secrets) for each in value]
    if isinstance(value, str):
        return mask_all(value, secrets)
    return mask(value) if str(value) in secrets else value
