"""Patches that something outside the build applies: a webhook, the Flux operator, Helm."""

from collections.abc import Sequence

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.context import BuildContext
from ci_bot.flux.artifact import archive


class PatchFailed(Exception):
    pass


def patched(workshop: BuildContext, objects: Sequence[Json], patches: Sequence[Json]) -> list[Json]:
    if not objects or not patches:
        return list(objects)
    built = transformed(workshop, objects, {"patches": list(patches)})
    results = {each.id: each.data for each in built}
    return [results.get(ObjectId.of(each), each) for each in objects]


def transformed(workshop: BuildContext, objects: Sequence[Json], steps: Json) -> list[Document]:
    """`steps` has `patches` and `images`, as a Kustomization's spec does."""
    if not objects:
        return []
    artifact = archive(Tree.of({"objects.yaml": "---\n".join(map(as_yaml, objects))}))
    plan = workshop.plan(artifact, steps)
    assert plan
    build = workshop.builder.build(plan)
    if build.error is not None:
        raise PatchFailed(build.error)
    return list(build.documents)
