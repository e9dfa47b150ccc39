"""What helm-controller makes of a HelmRelease's spec: its name, its options and its values."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from ci_bot.core.objects import FieldPath, Json, map_at, map_scalars, text_at, value_at, walk
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.values import load
from ci_bot.flux.installation import HELM, Installation

GROUP = "helm.toolkit.fluxcd.io"
INSTALL, UPGRADE = ACTIONS = ("install", "upgrade")
_LONGEST_NAME = 53  # Helm's limit. A longer name is cut, and ends in a digest.
_DIGEST_LENGTH = 12
_LONGEST_LIST = 65536
_DEEPEST = 30
_PLAIN = r"(?:\\.|[^\\{}])*"
_KEY = re.compile(_PLAIN.format(r"=.,\[") + r"(?:\[\d{1,9}\])*", re.S)
_TEXT = re.compile(_PLAIN.format(",") + r"\\?", re.S)
_ITEM = re.compile(_PLAIN.format(",}"), re.S)


@struct
class Identity:
    """When any of these changes, the release is uninstalled and installed anew."""

    name: str
    namespace: str
    storage_namespace: str

    @classmethod
    def of(cls, release: Json) -> "Identity":
        own, target = text_at(release, "metadata", "namespace"), _spec(release, "targetNamespace")
        name = text_at(release, "metadata", "name")
        name = _spec(release, "releaseName") or (f"{target}-{name}" if target else name)
        if len(name) > _LONGEST_NAME:
            digest = hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]
            name = f"{name[: _LONGEST_NAME - _DIGEST_LENGTH - 1]}-{digest}"
        return cls(name, target or own, _spec(release, "storageNamespace") or own)


def has_inline_source(release: Json) -> bool:
    """Its `chart.spec` is that of an OCIRepository, which helm-controller makes."""
    return text_at(release, "spec", "chart", "kind") == "OCIRepository"


def crd_policy(release: Json, action: str) -> str:
    """Skip, Create or CreateReplace, for the action `install` or `upgrade`."""
    options = map_at(release, "spec", action)
    return text_at(options, "crds") or ("Skip" if options.get("skipCRDs") is True else "Create")


def updates_crds(release: Json, flux: Installation) -> bool | None:
    """Whether an upgrade changes the CRDs of crds/ that exist. None if git does not show it.

    To create on the server's side is to apply. A late patch of Flux 2.9 looks for the CRD first.
    """
    if (policy := crd_policy(release, UPGRADE)) != "Create":
        return policy == "CreateReplace"
    on_server = upgrades_on_server(release, flux)
    return None if on_server and flux.shown_minor != 8 else on_server


def upgrades_on_server(release: Json, flux: Installation) -> bool | None:
    """None if that depends on how it was installed, perhaps by an older Flux."""
    if (chosen := text_at(release, "spec", UPGRADE, "serverSideApply")) in ("enabled", "disabled"):
        return chosen == "enabled"
    return None if installs_on_server(release, flux) else False


def installs_on_server(release: Json, flux: Installation) -> bool:
    chosen = value_at(release, "spec", INSTALL, "serverSideApply")
    return flux.helm_applies_on_server if chosen is None else bool(chosen)


def installs_crds(release: Json) -> bool:
    return any(crd_policy(release, action) != "Skip" for action in ACTIONS)


def is_set(release: Json, action: str, option: str) -> bool:
    return value_at(release, "spec", action, option) is True


def is_switched_off(release: Json, option: str) -> bool:
    """Git may not show whether an install or an upgrade is next, so either one's switch counts."""
    return any(is_set(release, action, option) for action in ACTIONS)


def takes_another_chart(release: Json) -> bool:
    """Whether a chart of another name is an ordinary upgrade."""
    return text_at(release, "spec", UPGRADE, "chartNameChangeStrategy") == "InPlaceUpdate"


def post_render_strategy(release: Json, flux: Installation) -> str:
    """Whether hooks are post-rendered with the rest (combined), apart (separate) or not."""
    combines = flux.minor >= 9 and not flux[HELM].gates.get("UseHelm3Defaults")
    return _spec(release, "postRenderStrategy") or ("combined" if combines else "nohooks")


def owner_labels(release: Json) -> Json:
    return {f"{GROUP}/{key}": text_at(release, "metadata", key) for key in ("name", "namespace")}


def is_suspended(release: Json) -> bool:
    return value_at(release, "spec", "suspend") is True


def is_hook(data: Json) -> bool:
    return "helm.sh/hook" in map_at(data, "metadata", "annotations")


def is_test(data: Json) -> bool:
    return not hook_events(data).isdisjoint(("test", "test-success"))


def runs_hook(release: Json, action: str, hook: Json) -> bool:
    is_due = not hook_events(hook).isdisjoint((f"pre-{action}", f"post-{action}"))
    return is_due and not is_set(release, action, "disableHooks")


def precedes_install(release: Json, hook: Json) -> bool:
    """Whether a hook is in the cluster by the time that Helm creates the other objects."""
    policy = text_at(hook, "metadata", "annotations", "helm.sh/hook-delete-policy").lower()
    is_run = "pre-install" in hook_events(hook) and not is_set(release, INSTALL, "disableHooks")
    return is_run and "hook-succeeded" not in policy


def hook_events(hook: Json) -> set[str]:
    events = text_at(hook, "metadata", "annotations", "helm.sh/hook").lower().split(",")
    return {each.strip() for each in events}


def is_kept(data: Json) -> bool:
    """Whether Helm leaves an object in the cluster when the chart no longer has it."""
    policy = text_at(data, "metadata", "annotations", "helm.sh/resource-policy")
    return policy.strip().lower() == "keep"


def _spec(release: Json, field: str) -> str:
    return text_at(release, "spec", field)


class BadValues(Exception):
    """The message never quotes the values, which may come from a Secret."""

    def __init__(self, problem: str, entry: int = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.entry = entry


@struct
class ValuesEntry:
    """One of `valuesFrom`, with the text that its key holds."""

    text: str
    target_path: str = ""
    literal: bool = False


class Int64(int):
    """From a `targetPath`. A chart gets any other number as a float, and prints 1e+06."""


def compose(entries: Sequence[ValuesEntry], inline: Json) -> Json:
    # The controller merges `spec.values` before each targetPath, sharing its maps, and again at
    # the end. So a targetPath wins only where it edits one of those maps in place.
    inline = _unshared(inline)
    result: Json = {}
    for number, entry in enumerate(entries):
        try:
            if entry.target_path:
                result = merge(result, inline)
                set_path(result, entry.target_path, entry.text, entry.literal)
            else:
                result = merge(result, _unshared(read_values(entry.text)))
        except BadValues as error:
            raise BadValues(error.problem, number) from None
    return merge(result, inline)


def read_values(text: str | bytes) -> Json:
    try:
        values = load(text)
    except YamlError as error:
        raise BadValues(f"is not valid YAML at its line {error.line}") from None
    if values is not None and not isinstance(values, dict):
        raise BadValues("is not a YAML map")
    return values or {}


def merge(under: Json, over: Json) -> Json:
    """Maps merge; anything else is replaced, by null too."""
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def set_path(values: Json, path: str, text: str, literal: bool = False) -> None:
    """As `--set path=text`, or `--set-string` if the text is in quotes, or `--set-literal`."""
    if literal:
        _put(values, _read_path(f"{path}=", 0)[0], text)
        return
    quoted = text[:1] in ("'", '"') and text[-1:] == text[:1]
    bare = text.strip("'\"") if quoted else text
    line = f"{path}={bare}"
    position = 0
    while position < len(line):
        steps, position = _read_path(line, position)
        value, position = _read_value(line, position, quoted)
        _put(values, steps, value)


def path_of(target_path: str) -> FieldPath:
    try:
        return _read_path(f"{target_path}=", 0)[0]
    except BadValues:
        return ()


def integer_settings(values: Json) -> list[str]:
    """Each `Int64` as an argument of `--set`, the only way to give helm an integer."""
    return [
        "".join(map(_written_step, path))[1:] + f"={value}"
        for path, value in walk(values)
        if isinstance(value, Int64)
    ]


def _written_step(step: str | int) -> str:
    return f"[{step}]" if isinstance(step, int) else "." + re.sub(r"[\\.,=\[]", r"\\\g<0>", step)


def _read_path(line: str, position: int) -> tuple[FieldPath, int]:
    steps: list[str | int] = []
    while len(steps) <= _DEEPEST and (key := _KEY.match(line, position)):
        indexes = re.search(r"(?<!\\)(?:\[\d+\])*$", key[0])
        end = indexes.start() if indexes else len(key[0])
        steps += [_unescaped(key[0][:end]), *map(int, re.findall(r"\d+", key[0][end:]))]
        separator, position = line[key.end() : key.end() + 1], key.end() + 1
        if separator == "=":
            return tuple(steps), position
        if separator != ".":
            break
    raise BadValues("cannot be set at its `targetPath`: a comma in it must be written `\\,`")


def _read_value(line: str, position: int, quoted: bool) -> tuple[Any, int]:
    if not line.startswith("{", position):
        text = _TEXT.match(line, position)
        assert text
        return _typed(_unescaped(text[0]), quoted), text.end() + 1
    items = []
    while (item := _ITEM.match(line, position + 1)) and item.end() < len(line):
        items.append(_typed(_unescaped(item[0]), quoted))
        position = item.end()
        if line[position] == "}":
            return items, position + (2 if line.startswith("},", position) else 1)
    raise BadValues("cannot be set at its `targetPath`: it opens a list with `{` and has no `}`")


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.?)", r"\1", text, flags=re.S)


def _typed(text: str, quoted: bool) -> Any:
    if quoted:
        return text
    if re.fullmatch(r"0|[1-9]\d{0,18}|[-+]\d{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return Int64(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _put(container: Any, steps: FieldPath, value: Any) -> None:
    step, rest = steps[0], steps[1:]
    if isinstance(step, int):
        if step > _LONGEST_LIST:
            raise BadValues("cannot be set at its `targetPath`: the index is too large")
        container += [None] * (step + 1 - len(container))
    if not rest:
        container[step] = value
        return
    shape = list if isinstance(rest[0], int) else dict
    present = container[step] if isinstance(step, int) else container.get(step)
    if not isinstance(present, shape):
        if present is not None and not (isinstance(step, int) and shape is dict):
            raise BadValues("cannot be set at its `targetPath`, which leads through a plain value")
        container[step] = shape()
    _put(container[step], rest, value)


def _unshared(value: Json) -> Any:
    """YAML aliases share one map, where Go's values have a copy each."""
    return map_scalars(value, lambda each: each)
