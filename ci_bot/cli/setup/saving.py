"""Writes what was set up: into app.yaml and a file for each secret, or into an environment file."""

import base64
import io
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from ci_bot.core.config.service_loader import Key, variable

Value = str | int | list[str] | SecretStr


def as_variables(values: Mapping[Key, Value]) -> dict[str, str]:
    return {variable(*key): _on_one_line(value) for key, value in values.items()}


def _on_one_line(value: Value) -> str:
    if isinstance(value, SecretStr):
        text = value.get_secret_value()
        return base64.b64encode(text.encode()).decode() if "-----BEGIN" in text else text
    return ",".join(value) if isinstance(value, list) else str(value)


def read_environment(file: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in _lines(file))
    return {name: value for name, sign, value in pairs if sign and name.startswith("CI_BOT_")}


def save_environment(file: Path, values: Mapping[Key, Value]) -> list[Path]:
    """Without quotes, which Docker would take for part of the value."""
    new = as_variables(values)
    file.parent.mkdir(parents=True, exist_ok=True)
    kept = [line for line in _lines(file) if line.partition("=")[0] not in new]
    _write(file, "\n".join([*kept, *(f"{name}={value}" for name, value in new.items()), ""]))
    return [file]


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8-sig").splitlines() if file.exists() else []


def save_settings(file: Path, values: Mapping[Key, Value]) -> list[Path]:
    """Comments and other settings stay. Returns the files that it wrote."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = file.read_text("utf-8-sig") if file.exists() else ""
    data = yaml.load(text)
    lead = "" if data is not None or not text.strip() else text.rstrip() + "\n"  # only comments
    data = data or CommentedMap()
    secret_files = list(_put(data, values, file.absolute().parent / "secrets"))
    yaml.dump(data, written := io.StringIO())
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(lead + written.getvalue(), "utf-8")
    return [file, *secret_files]


def _put(data: CommentedMap, values: Mapping[Key, Value], folder: Path) -> Iterator[Path]:
    for (*above, name), value in values.items():
        section = data
        for step in above:
            if not section.get(step):
                section[step] = CommentedMap()
            section = section[step]
        if not isinstance(value, SecretStr):
            _set(section, name, value)
        elif not _holds(section.get(f"{name}_file"), value):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(path := folder / f"{above[-1]}-{name}", value.get_secret_value() + "\n")
            section.pop(name, None)
            _set(section, f"{name}_file", str(path))
            yield path


def _set(section: CommentedMap, name: str, value: Any) -> None:
    """A new key goes first: at the end it would follow the comment on the next section."""
    if name not in section:
        section.insert(0, name, value)
    elif isinstance(old := section[name], list):
        old.extend(each for each in value if each not in old)
    else:
        section[name] = value


def _holds(path: str | None, secret: SecretStr) -> bool:
    file = Path(path or "").expanduser()
    return file.is_file() and file.read_text("utf-8-sig").strip() == secret.get_secret_value()


def _write(file: Path, text: str) -> None:
    """For its owner alone, and whole or not at all."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, delete=False) as new:
        new.write(text)
    os.replace(new.name, file)
