"""Every way of finding a root, in the order in which they are trusted."""

from collections.abc import Collection
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ObjectId
from ci_bot.core.report import is_among
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.cluster import DEFAULT_NAME, Root
from ci_bot.engine.discovery.declared import Declared
from ci_bot.engine.discovery.inferred import inferred_roots, root_at
from ci_bot.engine.discovery.survey import Survey


class Search:
    def __init__(self, tree: Tree, context: BuildContext, moved: Collection[str] = ()) -> None:
        self._survey = Survey(tree, context)
        self._declared = Declared(self._survey, moved)

    @cached_property
    def roots(self) -> list[Root]:
        roots = [*self._declared.roots, *inferred_roots(self._survey, self._declared)]
        if len(roots) > 1:
            # `path: ./` of another source only seems to render itself.
            roots = [each for each in roots if each.path or not _is_doubtful_at_the_top(each)]
        return sorted((e for e in roots if not self._is_inner(e, roots)), key=lambda e: e.path)

    def _is_inner(self, root: Root, roots: list[Root]) -> bool:
        """A cluster that has moved to the operator can keep its first root around the new one."""
        around = (e.path for e in roots if e.path and e.path != root.path and e.instance is None)
        own = self._survey.plan(root.path).inputs.keys() if root.instance is not None else set()
        return bool(own) and any(
            is_among(root.path, [each]) and own <= self._survey.plan(each).inputs.keys()
            for each in around
        )

    @property
    def templates(self) -> list[Root]:
        return self._declared.templates

    def root_at(self, folder: str, at: Location | None = None) -> Root:
        """For a folder that the user names, and that git defines no root for."""
        same = (each for each in self.templates if each.path == folder)
        return next(same, None) or root_at(self._survey, folder, at)


def _is_doubtful_at_the_top(root: Root) -> bool:
    is_stated = root.source is not None or root.instance is not None
    return not is_stated and ObjectId.of(root.kustomization).name != DEFAULT_NAME
