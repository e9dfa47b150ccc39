"""YAML, JSON or TOML in a ConfigMap that the change breaks."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_ciphertext, is_unknown
from ci_bot.core.objects import dotted, map_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import parse
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, Manifest, check, locate, named, spot, warning

EMBEDDED_SYNTAX = warning(
    "embedded-syntax",
    summary="A file in a ConfigMap no longer parses",
    example="YAML, JSON or TOML loses a bracket",
    remedy="correct the line",
)
EMBEDDED_DUPLICATE_KEY = warning(
    "embedded-duplicate-key",
    summary="A file in a ConfigMap gains a second key of the same name",
    example="a second `scrape_configs` in `prometheus.yml`",
    remedy="join the two",
)

# What Flux or the application fills in before anything parses the text.
_PLACEHOLDER = re.compile(r"⟦\w+⟧|\$\{[^{}\n]*\}|\{\{[^{}\n]*\}\}")
_CONTROL_LINE = re.compile(r"^\s*(⟦\w+⟧|\{\{.*\}\}|\{%.*%\})\s*$", re.M)


@dataclass
class _Reading:
    problem: str = ""
    line: int = 1
    # Each repetition of a key, and its line.
    repeated: list[tuple[str, int]] = field(default_factory=list)


@check.cluster
def broken_files(change: Change) -> Iterator[Draft]:
    for after in (
        e.after for e in change.objects if e.after and e.id.group_kind == ("", "ConfigMap")
    ):
        before = None if after.release else change.predecessor(after)
        if before is None:
            continue
        for key in map_at(before.data, "data"):
            old, new = text_at(before.data, "data", key), text_at(after.data, "data", key)
            if old != new and new.strip() and not is_ciphertext(new):
                yield from _compared(after, key, old, new)


def _compared(manifest: Manifest, key: str, old: str, new: str) -> Iterator[Draft]:
    language = _language(key, old)
    if not language or (before := _read(language, old)).problem:
        return
    after = _read(language, new)
    what = f"The {language} in {code(key)} of {named(manifest)}"
    subject = f"{without_hash(manifest.label)} {key}"
    # A parser's words, and a key, may come from a substituted Secret.
    discreet = bool(manifest.secrets)
    if after.problem and not _CONTROL_LINE.search(new):
        yield EMBEDDED_SYNTAX.at(
            _line(manifest, key, after.line),
            f"{what} no longer parses{'' if discreet else ': ' + code(after.problem)}. Flux "
            "applies it all the same.",
            "Correct it, or the application fails when it next reads the file.",
            object=manifest,
            key=subject,
        )
    known = Counter(name for name, _ in before.repeated)
    for name, line in after.repeated:
        known[name] -= 1
        if known[name] < 0:
            shown = "a key" if discreet else code(name)
            yield EMBEDDED_DUPLICATE_KEY.at(
                _line(manifest, key, line),
                f"{what} now has {shown} twice. The application drops one, or refuses the file.",
                "Join the two, or remove one.",
                object=manifest,
                key=f"{subject} {shown}",
            )


def _language(key: str, old: str) -> str | None:
    suffix = posixpath.splitext(key)[1].lower()
    if suffix:
        return {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".toml": "TOML"}.get(suffix)
    if old.lstrip().startswith(("{", "[")) and not _read("JSON", old).problem:
        return "JSON"
    # Much plain text happens to be a flat YAML map.
    nested = (len(path) > 1 for root in parse(old).documents for path, _ in root.walk())
    return "YAML" if "\n" in old.strip() and any(nested) else None


def _read(language: str, text: str) -> _Reading:
    read = _READERS[language]
    reading = read(text)
    if reading.problem and _PLACEHOLDER.search(text):
        reading = read(_PLACEHOLDER.sub("0", text))
        reading.repeated = []
    return reading


def _yaml(text: str) -> _Reading:
    result = parse(text)
    if error := result.error:
        # An open bracket or quote is noticed only some lines later.
        left_open = any(word in error.context for word in ("flow", "quoted", "simple key"))
        return _Reading(error.problem, error.context_line if left_open else error.line)
    reading = _Reading()
    for path, node in (each for root in result.documents for each in root.walk()):
        seen = set()
        for key, _ in node.pairs:
            if key.text in seen and key.text not in ("", "<<") and not is_unknown(key.text):
                names = tuple(step for step in (*path, key.text) if isinstance(step, str))
                reading.repeated.append((dotted(names), key.line))
            seen.add(key.text)
    return reading


def _json(text: str) -> _Reading:
    repeated: list[str] = []

    def note(pairs: list[tuple[str, Any]]) -> None:
        repeated.extend(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)

    try:
        json.loads(text.removeprefix("\ufeff"), object_pairs_hook=note, parse_int=str)
    except json.JSONDecodeError as error:
        return _Reading(error.msg, error.lineno)
    except RecursionError:
        return _Reading("nested too deeply")
    if not repeated:
        return _Reading()
    # Nearly all JSON is YAML too, whose parser knows the lines.
    return _Reading(repeated=_yaml(text).repeated or [(key, 1) for key in repeated])


def _toml(text: str) -> _Reading:
    import tomllib

    try:
        tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        return _Reading(problem, int(line[1]) if line else text.rstrip().count("\n") + 1)
    return _Reading()


_READERS: dict[str, Callable[[str], _Reading]] = {"YAML": _yaml, "JSON": _json, "TOML": _toml}


def _line(manifest: Manifest, key: str, line: int) -> Location | None:
    found = spot(manifest, "data", key)
    if found and found.node.style == "|":
        last = found.node.text.rstrip().count("\n") + 1
        return found.inner_place()(min(line, last)) or locate(manifest, "data", key)
    return locate(manifest, "data", key)
