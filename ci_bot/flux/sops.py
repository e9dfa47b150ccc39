"""What can be told about a SOPS file without its key."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.git.tree import decode
from ci_bot.core.markers import holds_ciphertext, is_ciphertext
from ci_bot.core.matching import matcher
from ci_bot.core.objects import Json, text_at, walk
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.flux.metadata import GROUP

_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))

# The fields that name a key of age, PGP, AWS, Google Cloud, Azure and Vault.
_KEY_FIELDS = ("recipient", "fp", "arn", "resource_id", "vault_url", "key_name")


class SopsValue(NamedTuple):
    # The keys above it, which SOPS authenticates with the ciphertext. List positions do not count.
    keys: tuple[str, ...]
    text: str
    line: int

    @property
    def is_encrypted(self) -> bool:
        return is_ciphertext(self.text)


@struct
class SopsFile:
    """All that one run of SOPS wrote: the documents that share a MAC."""

    settings: Json
    values: list[SopsValue]

    @property
    def layout(self) -> list[tuple[tuple[str, ...], str]]:
        return [(each.keys, each.text) for each in self.values]

    @property
    def recipients(self) -> set[str]:
        # A dotenv file spells the path in one name: age__list_0__map_recipient.
        fields = (
            (str(path[-1]).rpartition("__map_")[2], each) for path, each in walk(self.settings)
        )
        return {each for name, each in fields if name in _KEY_FIELDS and isinstance(each, str)}

    @property
    def under_mac(self) -> list[SopsValue]:
        only_encrypted = str(self.settings.get("mac_only_encrypted")).lower() == "true"
        return [each for each in self.values if each.is_encrypted or not only_encrypted]

    def expects_ciphertext(self, value: SopsValue) -> bool:
        """False where that cannot be told."""
        if any(name.endswith("comment_regex") for name in self.settings):
            return False
        for name in ("encrypted_regex", "unencrypted_regex", "encrypted_suffix"):
            if written := str(self.settings.get(name) or ""):
                pattern = written if name.endswith("regex") else f"{re.escape(written)}$"
                if not (matches := matcher(pattern, whole=False)):
                    return False
                return any(map(matches, value.keys)) != name.startswith("un")
        suffix = str(self.settings.get("unencrypted_suffix") or "_unencrypted")
        return not any(key.endswith(suffix) for key in value.keys)


def sops_files_in(content: bytes) -> dict[str, SopsFile]:
    """By MAC. Reads SOPS's YAML, JSON and dotenv formats."""
    if not holds_ciphertext(decode(content)):
        return {}
    if re.search(rb"^sops_mac=", content, re.M):
        return _dotenv(decode(content))
    found: dict[str, SopsFile] = {}
    for root in parse(content).documents:
        metadata = root.at("sops")
        if metadata and (mac := metadata.text_at("mac")):
            found.setdefault(mac, SopsFile(metadata.value(), [])).values.extend(
                _values(root, (), 0)
            )
    return found


def hides_identity(content: bytes) -> bool:
    """Whether it takes the key to tell which object a file is about."""
    return b"ENC[" in content and any(
        each.is_encrypted and each.keys in _IDENTITY
        for sealed in sops_files_in(content).values()
        for each in sealed.values
    )


def is_exempt(data: Json) -> bool:
    """Marked for something other than Flux to decrypt."""
    return text_at(data, "metadata", "annotations", f"{GROUP}/decrypt").lower() == "disabled"


def _values(node: Node, keys: tuple[str, ...], line: int) -> Iterator[SopsValue]:
    for name, (key, value) in node.entries().items():
        if keys or name != "sops":
            yield from _values(value, (*keys, name), key.line)
    for item in node.items:
        yield from _values(item, keys, item.line)
    # SOPS passes over empty values. A comment in a list is stored as an item.
    if node.text and not node.is_null and not node.text.endswith("type:comment]"):
        yield SopsValue(keys, node.text, line)


def _dotenv(text: str) -> dict[str, SopsFile]:
    settings, values = {}, []
    for line, entry in enumerate(text.split("\n"), 1):
        key, _, value = entry.removesuffix("\r").partition("=")
        if key.startswith("sops_"):
            settings[key.removeprefix("sops_")] = value
        elif value and not key.startswith("#"):
            values.append(SopsValue((key,), value, line))
    return {settings.get("mac", ""): SopsFile(settings, values)}
