"""Reads the service's settings from app.yaml, the environment and secret files."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from ci_bot.core.config.service import (
    FORGE_NAMES,
    FORGE_SECTIONS,
    INSTANCE_NAME,
    Settings,
    section_of,
)
from ci_bot.core.config.service_fields import Section
from ci_bot.core.config.settings import repeated_keys
from ci_bot.core.errors import CiBotError
from ci_bot.core.yaml.parser import Node, explained, parse

Key = tuple[str, ...]
_Model = TypeVar("_Model", bound=Section)
_EMPTY = ("", "~", "null")


class BadSettings(CiBotError):
    pass


def load(file: Path | None = None, environment: Mapping[str, str] = os.environ) -> Settings:
    """The environment wins over the file. An empty value is the same as none."""
    data = _mapping(_read(file), file) if file else {}
    declared = data.pop("instances", "")
    declared = {} if declared in _EMPTY else _mapping(declared, file, ("instances",))
    instances = {
        name: _instance(name, declared.get(name, {}), file, environment)
        for name in _instance_names(declared, environment)
    }
    settings = _section(Settings, data, (), file, environment).model_copy(
        update={"instances": instances}
    )
    _check_whom_credentials_serve(settings)
    return settings


def _check_whom_credentials_serve(settings: Settings) -> None:
    """On a second server, a stranger may be free to take the same path."""
    in_use = {name: each.url for name, each in settings.forges.items() if each.can_log_in}
    lists = {"sources.docker_repositories": settings.sources.docker_repositories}
    for number, each in enumerate(settings.sources.credentials):
        lists[f"sources.credentials[{number}].repositories"] = each.repositories
    for place, entries in lists.items():
        for entry in entries:
            instance, _, path = entry.rpartition(":")
            if instance and instance not in settings.forges:
                raise BadSettings(
                    f"{place} takes paths such as team/fleet or gitlab:team/*, and there is no "
                    f"forge called {instance!r}."
                )
            if not instance and len(set(in_use.values())) > 1:
                choices = " or ".join(f"{name}:{path}" for name in in_use)
                raise BadSettings(f"{place} must say on which forge {path} is. Write {choices}.")


def _instance_names(declared: Mapping[str, object], environment: Mapping[str, str]) -> list[str]:
    named = (re.fullmatch("CI_BOT_INSTANCES_(.+)_FORGE", k) for k, v in environment.items() if v)
    names = [*declared, *sorted(each[1].lower().replace("_", "-") for each in named if each)]
    for name in names:
        if name in FORGE_NAMES or not re.fullmatch(INSTANCE_NAME, name):
            raise BadSettings(
                f"An instance cannot be called {name!r}. Use lower-case letters, digits and "
                f"hyphens, and none of {', '.join(FORGE_NAMES)}."
            )
    return list(dict.fromkeys(names))


def _instance(
    name: str, data: object, file: Path | None, environment: Mapping[str, str]
) -> Section:
    above = section_of(name)
    own = _mapping(data, file, above)
    written = own.pop("forge", "")
    kind = environment.get(variable(*above, "forge"), "").strip() or written
    if kind not in FORGE_NAMES:
        raise BadSettings(f"instances.{name}.forge must be one of {', '.join(FORGE_NAMES)}.")
    return _section(FORGE_SECTIONS[kind], own, above, file, environment)


def _section(
    model: type[_Model], data: object, above: Key, file: Path | None, environment: Mapping[str, str]
) -> _Model:
    defaults = dict(_fields(model, above))
    secrets = [key for key, default in defaults.items() if isinstance(default, SecretStr)]
    keys = [*defaults, *map(_other_form, secrets)]
    values = dict(_flatten(data, file, above, keys))
    places = {key: f"{file}: {'.'.join(key)}" for key in values}
    for key in keys:
        if value := environment.get(variable(*key), "").strip():
            values.pop(_other_form(key), None)
            values[key], places[key] = value, variable(*key)
    for secret in secrets:
        if (key := _other_form(secret)) in values:
            if secret in values:
                raise BadSettings(f"{places[key]} and {places[secret]} are both set. Keep one.")
            values[secret], places[secret] = _secret(values.pop(key), places[key]), places[key]
    try:
        return model.model_validate(_nest({key[len(above) :]: v for key, v in values.items()}))
    except ValidationError as error:
        raise BadSettings("\n".join(_explain(e, above, places) for e in error.errors())) from None


def variable(*key: str) -> str:
    return "_".join(("CI_BOT", *key)).upper().replace("-", "_")


def forge_variable(name: str, setting: str) -> str:
    """For the instance of that name."""
    return variable(*section_of(name), setting)


def forge_setting(name: str, setting: str) -> str:
    return ".".join((*section_of(name), setting))


def advice(settings: Settings) -> list[str]:
    """What must still be set before a webhook is accepted."""
    missing = {}
    for name, forge in settings.forges.items():
        have = {
            "url": forge.url,
            "token": forge.token or forge.can_log_in,
            "webhook_secret": forge.can_verify or forge.poll_seconds,
        }
        lacking = " and ".join(forge_variable(name, part) for part, had in have.items() if not had)
        begun = have["token"] or have["webhook_secret"] or name in settings.instances
        missing[name] = lacking, bool(begun)
    if any(begun for _, begun in missing.values()):
        return [
            f"{name} is not polled until you set {lacking}."
            if settings.forge(name).poll_seconds
            else f"Webhooks from {name} are refused until you set {lacking}."
            for name, (lacking, begun) in missing.items()
            if begun and lacking
        ]
    return [
        "No forge is configured, so every webhook is refused. Set one of these, and start again:",
        f"  GitLab: {missing['gitlab'][0]}; CI_BOT_GITLAB_URL if self-managed (docs/gitlab.md)",
        f"  GitHub: {missing['github'][0]}; for an App, CI_BOT_GITHUB_APP_ID and "
        "CI_BOT_GITHUB_PRIVATE_KEY_FILE replace the token (docs/github.md)",
        f"  Gitea or Forgejo: {missing['gitea'][0]} (docs/gitea.md)",
        "  Where no webhook can arrive, poll_seconds replaces the secret (docs/polling.md)",
    ]


def _fields(section: type[Section], above: Key = ()) -> Iterator[tuple[Key, object]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _fields(type(field.default), (*above, name))
        elif name != "instances":
            yield (*above, name), field.default


def _other_form(key: Key) -> Key:
    """`token` for `token_file`, and the reverse."""
    name = key[-1]
    return (*key[:-1], name.removesuffix("_file") if name.endswith("_file") else f"{name}_file")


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


def _mapping(data: object, file: Path | None, above: Key = ()) -> dict[str, object]:
    if not isinstance(data, dict):
        raise BadSettings(f"{file}: {'.'.join(above) or 'the top level'} must be a mapping.")
    return dict(data)


def _flatten(
    data: object, file: Path | None, above: Key, keys: list[Key]
) -> Iterator[tuple[Key, object]]:
    sections = {key[:-1] for key in keys}
    for name, value in _mapping(data, file, above).items():
        key = (*above, name)
        if key not in keys and key not in sections:
            dotted = ".".join(key)
            known = [".".join(other) for other in (*keys, *sections, ("instances",))]
            nearest = get_close_matches(dotted.lower(), known, n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise BadSettings(f"{file}: there is no setting {dotted}.{hint}")
        if value in _EMPTY:
            continue
        yield from _flatten(value, file, key, keys) if key in sections else [(key, value)]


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


def _explain(error: ErrorDetails, above: Key, places: Mapping[Key, str]) -> str:
    key = (*above, *map(str, error["loc"][: 1 if above else 2]))
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{places.get(key, '.'.join(key))}: {problem}."
