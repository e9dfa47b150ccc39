"""Reads the service's settings from app.yaml, the environment and secret files."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from ci_bot.core.config.service import FORGE_NAMES, Section, Settings
from ci_bot.core.config.settings import repeated_keys
from ci_bot.core.errors import CiBotError
from ci_bot.core.yaml.parser import Node, explained, parse

Key = tuple[str, ...]


class BadSettings(CiBotError):
    pass


def load(file: Path | None = None, environment: Mapping[str, str] = os.environ) -> Settings:
    """The environment wins over the file. An empty value is the same as none."""
    values = dict(_flatten(_read(file), file)) if file else {}
    places = {key: f"{file}: {'.'.join(key)}" for key in values}
    for key in _KEYS:
        if value := environment.get(variable(*key), "").strip():
            values.pop(_other_form(key), None)
            values[key], places[key] = value, variable(*key)
    for secret in _SECRETS:
        if (key := _other_form(secret)) in values:
            if secret in values:
                raise BadSettings(f"{places[key]} and {places[secret]} are both set. Keep one.")
            values[secret], places[secret] = _secret(values.pop(key), places[key]), places[key]
    try:
        return Settings.model_validate(_nest(values))
    except ValidationError as error:
        raise BadSettings("\n".join(_explain(e, places) for e in error.errors())) from None


def variable(*key: str) -> str:
    return "_".join(("CI_BOT", *key)).upper()


def advice(settings: Settings) -> list[str]:
    """What must still be set before a webhook is accepted."""
    missing = {}
    for name in FORGE_NAMES:
        forge = settings.forge(name)
        have = {
            "url": forge.url,
            "token": forge.token or forge.can_log_in,
            "webhook_secret": forge.can_verify,
        }
        lacking = " and ".join(variable(name, part) for part, value in have.items() if not value)
        missing[name] = lacking, bool(have["token"] or have["webhook_secret"])
    if any(begun for _, begun in missing.values()):
        return [
            f"Webhooks from {name} are refused until you set {lacking}."
            for name, (lacking, begun) in missing.items()
            if begun and lacking
        ]
    return [
        "No forge is configured, so every webhook is refused. Set one of these, and start again:",
        f"  GitLab: {missing['gitlab'][0]}; CI_BOT_GITLAB_URL if self-managed (docs/gitlab.md)",
        f"  GitHub: {missing['github'][0]}; for an App, CI_BOT_GITHUB_APP_ID and "
        "CI_BOT_GITHUB_PRIVATE_KEY_FILE replace the token (docs/github.md)",
        f"  Gitea or Forgejo: {missing['gitea'][0]} (docs/gitea.md)",
    ]


def _fields(section: type[Section], above: Key = ()) -> Iterator[tuple[Key, object]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _fields(type(field.default), (*above, name))
        else:
            yield (*above, name), field.default


def _other_form(key: Key) -> Key:
    """`token` for `token_file`, and the reverse."""
    name = key[-1]
    return (*key[:-1], name.removesuffix("_file") if name.endswith("_file") else f"{name}_file")


_SECRETS = [key for key, default in _fields(Settings) if isinstance(default, SecretStr)]
_KEYS = [*dict(_fields(Settings)), *map(_other_form, _SECRETS)]
_SECTIONS = {key[:-1] for key in _KEYS}


def _read(file: Path) -> object:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise BadSettings(f"Cannot read the settings in {file}: {error.strerror}.") from None
    parsed = parse(content)
    if parsed.error:
        line, problem, remedy = explained(content, parsed.error)
        raise BadSettings(f"{file}:{line} is not valid YAML: {problem}. {remedy}")
    if len(parsed.documents) > 1:
        raise BadSettings(f"{file} holds {len(parsed.documents)} YAML documents. Make them one.")
    for root in parsed.documents:
        for line, message, hint in repeated_keys(root):
            raise BadSettings(f"{file}:{line}: {message} {hint}")
    return _as_text(parsed.documents[0]) if parsed.documents else {}


def _as_text(node: Node) -> object:
    """Every scalar stays text, so that a secret such as 0123 or `no` is not reinterpreted."""
    if node.shape == "map":
        return {name: _as_text(value) for name, (_, value) in node.entries().items()}
    return list(map(_as_text, node.items)) if node.shape == "list" else node.text


def _flatten(data: object, file: Path, above: Key = ()) -> Iterator[tuple[Key, object]]:
    if not isinstance(data, dict):
        raise BadSettings(f"{file}: {'.'.join(above) or 'the top level'} must be a mapping.")
    for name, value in data.items():
        key = (*above, name)
        if key not in _KEYS and key not in _SECTIONS:
            dotted = ".".join(key)
            known = [".".join(other) for other in (*_KEYS, *_SECTIONS)]
            nearest = get_close_matches(dotted.lower(), known, n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise BadSettings(f"{file}: there is no setting {dotted}.{hint}")
        if value in ("", "~", "null"):
            continue
        yield from _flatten(value, file, key) if key in _SECTIONS else [(key, value)]


def _secret(path: object, place: str) -> str:
    try:
        return Path(str(path)).expanduser().read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        # The value is not shown: it may be the secret itself, set here by mistake.
        raise BadSettings(f"{place} names a file that cannot be read: {error.strerror}.") from None


def _nest(values: Mapping[Key, object]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        (nested.setdefault(key[0], {}) if len(key) > 1 else nested)[key[-1]] = value
    return nested


def _explain(error: ErrorDetails, places: Mapping[Key, str]) -> str:
    key = tuple(map(str, error["loc"][:2]))
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{places.get(key, '.'.join(key))}: {problem}."
