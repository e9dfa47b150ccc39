"""Objects as they may be shown: with masks for the Secrets that they are, or hold."""

import re
from collections.abc import Iterator
from typing import Any

from ci_bot.core import markers
from ci_bot.core.markers import is_ciphertext
from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.redaction import is_valid_key
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.core.yaml.values import load_all
from ci_bot.flux.metadata import is_encrypted
from ci_bot.flux.secrets import METADATA_FIELDS, looks_like_a_secret

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_HARMLESS = {"apiVersion", "kind", "metadata", "type", "immutable", "$patch"}
_PATCH_SIGNS = re.compile(r"Secret|stringData|/data\b")
_SECRET_IN_TEXT = re.compile(r"""^[ -]*kind: *["']?Secret["']? *(#.*)?\r?$""", re.M)
_SECRET_IN_FLOW_STYLE = re.compile(r"""[{,]\s*["']?kind["']?\s*:\s*["']?Secret["']?\s*[,}]""")
_DOCUMENT_START = re.compile(r"^(?=---)", re.M)
_DATA_LINE = re.compile(r"([ -]*)(?:data|stringData):")
_KEY = re.compile(r" *[\w./-]+:(?= |$)")
_TEMPLATE_INPUT = re.compile(r"""inputs(?:\.| +["'])([\w-]+)""")


def without_sops(data: Json) -> Json:
    """Flux removes what SOPS adds, and all of it changes with each encryption."""
    if is_encrypted(data):
        return {key: value for key, value in data.items() if key != "sops"}
    if "sops_mac" in map_at(data, "data"):
        return data | {"data": {k: v for k, v in data["data"].items() if not k.startswith("sops_")}}
    return data


def with_secrets_masked(data: Json) -> Json:
    if data.get("kind") == "CustomResourceDefinition":
        return data
    masker = _Masker()
    masked: Json = masker.anything(data)
    if data.get("kind") == "ResourceSet" and list_at(masked, "spec", "inputs"):
        feeding = set(_TEMPLATE_INPUT.findall(" ".join(masker.hidden)))
        inputs = [
            {name: markers.mask(v) if name in feeding else v for name, v in each.items()}
            if isinstance(each, dict)
            else each
            for each in masked["spec"]["inputs"]
        ]
        masked["spec"] = masked["spec"] | {"inputs": inputs}
    return masked


class _Masker:
    def __init__(self) -> None:
        self.hidden: list[str] = []

    def anything(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.anything(each) for each in value]
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, dict):
            return value
        if looks_like_a_secret(value):
            return self._secret(value)
        masked = {key: self.anything(each) for key, each in value.items()}
        if isinstance(value.get("stringData"), dict):
            masked["stringData"] = self._values(value["stringData"])
        if _PATCH_SIGNS.search(text_at(value, "patch") + text_at(value, "target", "kind")):
            kind = text_at(value, "target", "kind")
            masked |= {"patch": self._patch(value["patch"], kind)} if "patch" in value else {}
        return masked

    def _mask(self, value: object) -> str:
        self.hidden.append(str(value))
        return markers.mask(value)

    def _values(self, held: Any) -> Any:
        if isinstance(held, dict):
            return {k if is_valid_key(k) else self._mask(k): self._mask(v) for k, v in held.items()}
        return held and self._mask(held)

    def _secret(self, secret: Json) -> Json:
        masked = {}
        for place, held in secret.items():
            # Without metadata it only refers to a Secret, and its other fields are names.
            is_name = "metadata" not in secret and place not in ("data", "stringData")
            harmless = place in _HARMLESS or (is_name and not isinstance(held, dict))
            masked[place] = self.anything(held) if harmless else self._values(held)
        if metadata := map_at(masked, "metadata"):
            masked["metadata"] = {key: self._metadata(key, each) for key, each in metadata.items()}
        return masked

    def _metadata(self, field: str, value: Any) -> Any:
        """Values end up here when they are indented too far."""
        if field not in METADATA_FIELDS:
            return self._values(value)
        if not isinstance(value, dict):
            return value
        strays = (_LAST_APPLIED, "data", "stringData")
        return {key: self._values(each) if key in strays else each for key, each in value.items()}

    def _patch(self, text: object, target_kind: str) -> object:
        try:
            documents = list(load_all(str(text)))
        except YamlError:
            return self._mask(text)
        masked = [self._patch_document(each, target_kind) for each in documents]
        return text if masked == documents else "---\n".join(map(as_yaml, masked))

    def _patch_document(self, patch: Any, target_kind: str) -> Any:
        is_for_secret = target_kind == "Secret"
        if isinstance(patch, dict):
            return self._secret(patch) if is_for_secret else self.anything(patch)
        if not isinstance(patch, list):
            return self._mask(patch) if is_for_secret else patch
        # A target without a kind, or with a pattern for one, may select a Secret.
        may_be = not target_kind.isalnum()

        def writes_a_value(path: str) -> bool:
            if is_for_secret:
                return not path.startswith("/metadata/")
            return "/stringData" in path or (may_be and path.startswith("/data"))

        return [
            each | {"value": self._mask(each["value"])}
            if "value" in map_at(each) and writes_a_value(text_at(each, "path"))
            else self.anything(each)
            for each in patch
        ]

    def _text(self, text: str) -> str:
        if is_ciphertext(text):
            return markers.mask(text)
        if "Secret" not in text:
            return text
        return "".join(map(self._document, _DOCUMENT_START.split(text)))

    def _document(self, text: str) -> str:
        if not _SECRET_IN_FLOW_STYLE.search(text):
            return "\n".join(self._lines(text)) if _SECRET_IN_TEXT.search(text) else text
        try:
            documents = list(load_all(text))
        except YamlError:  # part of a script, or a template
            return self._mask(text)
        masked = [
            self.anything(e) if isinstance(e, dict | list) else self._mask(e) for e in documents
        ]
        return text if masked == documents else "---\n".join(map(as_yaml, masked))

    def _lines(self, document: str) -> Iterator[str]:
        """By indentation, since a template is not YAML yet."""
        block: int | None = None
        keys: int | None = None
        for line in document.split("\n"):
            content = line.lstrip(" ")
            depth = len(line) - len(content)
            if not content:
                yield line
            elif block is not None and (depth > block or content.startswith(("<<", "{{", "#"))):
                key = _KEY.match(line) if keys is None or depth <= keys else None
                keys = depth if key else keys
                yield self._after(line, key.end()) if key else line[:depth] + self._mask(content)
            elif opening := _DATA_LINE.match(line):
                block, keys = len(opening[1]), None
                yield self._after(line, opening.end())
            else:
                block = None
                yield line

    def _after(self, line: str, column: int) -> str:
        value = line[column:].strip()
        return f"{line[:column]} {self._mask(value)}" if value else line
