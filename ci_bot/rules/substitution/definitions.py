"""Where a variable that is undefined here is set instead, or was."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux import kustomization_file
from ci_bot.rules.api import Inventory, Rendering, Variable, locate

# From the key to the end of its entries.
_SOURCES = re.compile(r"substituteFrom.*(?:\n *(?:- |kind:|name:|optional:|value:|#).*)*")


class Lead(NamedTuple):
    """What was probably meant, so that escaping the variable would only hide the mistake."""

    advice: str
    location: Location | None = None
    role: str = "where it is set"


def lead_for(view: Inventory, rendering: Rendering, name: str) -> Lead | None:
    defined, before = rendering.variables.by_name, _on_base(view, rendering)
    if name in before:
        successor = nearest(name, defined.keys() - before.keys())
        what = f"renames it to {code(successor)}" if successor else "removes it"
        at = locate(defined[successor] if successor else before[name])
        role = "its new name" if successor else "where it was set"
        return Lead(f"This change {what}. Define it again, or change its uses too.", at, role)
    parent = rendering.kustomization.parent
    while parent:
        if inherited := view.render(parent).variables.by_name.get(name):
            advice = (
                f"{code(parent.label)} has it, but variables are not inherited. Pass it down with "
                f"{code(f'{name}: ${{{name}}}')} under this Kustomization's `postBuild.substitute`."
            )
            return Lead(advice, locate(inherited))
        parent = parent.parent
    if at := setting_of(view, name):
        return Lead(f"It is set in {code(at.file)}, but not here. Define it in `postBuild`.", at)
    return None


def setting_of(view: Inventory, name: str) -> Location | None:
    """A line of the repository that sets the variable for a Kustomization of any cluster."""

    def search() -> Location | None:
        found = _lines(
            view, name, r"""^(?: +(?:["']?NAME["']?: +["']?[^\s$"']|- ["']?NAME=)|NAME=)"""
        )
        return next((at for at in found if _gives_variables(view, at.file, name)), None)

    return view.cluster.context.once(("setting", view.tree, name), search)


def quoted_setting_of(view: Inventory, name: str) -> Location | None:
    """As `setting_of`, for a value with quotes of its own, such as `ID: "'123'"`."""
    found = _lines(view, name, r"""^(?: +["']?NAME["']?: +(?:"'|'"|"\\"|''')|(?: +- )?NAME=["'])""")
    return view.cluster.context.once(("quoted", view.tree, name), lambda: next(found, None))


def _lines(view: Inventory, name: str, pattern: str) -> Iterator[Location]:
    tree, compiled = view.tree, re.compile(pattern.replace("NAME", re.escape(name)), re.M)
    for path in tree.containing(name, tree.ending_in(".yaml", ".yml", ".env")):
        if found := compiled.search(text := tree.text(path)):
            yield Location(path, text.count("\n", 0, found.start()) + 1, view.cluster.side)


def _on_base(view: Inventory, rendering: Rendering) -> dict[str, Variable]:
    before = view.previous and view.previous.rendered(rendering.kustomization.key)
    return before.variables.by_name if before else {}


def _gives_variables(view: Inventory, path: str, name: str) -> bool:
    """It is under `substitute`, or in what a `substituteFrom` names, or in its generator."""
    tree = view.tree

    def named() -> set[str]:
        files = tree.containing("substituteFrom", tree.ending_in(".yaml", ".yml"))
        lists = (found for each in files for found in _SOURCES.findall(tree.text(each)))
        return {word for each in lists for word in re.findall(r"name:\s*[\"']?([\w.-]+)", each)}

    sources = view.cluster.context.once(("variable sources", tree), named)
    beside = kustomization_file.files_in(tree, posixpath.dirname(path))
    for data in (
        e
        for file in (beside if path.endswith(".env") else [path])
        for e in load_maps(tree.read(file))
    ):
        makers = [*list_at(data, "configMapGenerator"), *list_at(data, "secretGenerator")]
        names = {text_at(data, "metadata", "name"), *(text_at(each, "name") for each in makers)}
        holds_it = makers or any(name in map_at(data, key) for key in ("data", "stringData"))
        is_inline = "substitute" in str(data) and data.get("kind") in ("Kustomization", None)
        if is_inline or (holds_it and not names.isdisjoint(sources)):
            return True
    return False
