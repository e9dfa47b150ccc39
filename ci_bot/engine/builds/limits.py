"""What a build may be given, and may give."""

import re
from collections.abc import Mapping

from ci_bot.core.errors import OverLimit
from ci_bot.core.git.blobs import refuse_oversize
from ci_bot.core.text import code
from ci_bot.core.tools import confine
from ci_bot.core.yaml.parser import MOST_DEPTH, YamlError, YamlOverLimit
from ci_bot.core.yaml.values import load_all
from ci_bot.flux.kustomize.contents import count_objects
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole

# kustomize's time grows with the square of their number, and for these nears its limit.
MOST_OBJECTS = 5_000

_ALIAS = re.compile(rb"\*(?<=[\s\[,]\*)[\w-]+[\s\],}]")
# With fewer, a file cannot grow much more than a thousandfold.
_MANY_ALIASES = 20
# kustomize prints block style, so deep nesting shows at the start of a line.
_SIGNS_OF_DEPTH = (" " * (MOST_DEPTH // 3), "- " * (MOST_DEPTH // 6))


def check_input(plan: Plan, files: Mapping[str, bytes]) -> None:
    if plan.reads.anything and not confine.landlock_version():
        raise OverLimit(
            f"{_build(plan)} patches the configuration of a transformer or generator, which could "
            "then name any file. That is built only where Landlock confines kustomize."
        )
    refuse_oversize({path: files[path] for path in plan.reads.paths()})
    resources = plan.reads.paths(FileRole.RESOURCE)
    if sum(files[path].count(b"kind") for path in resources) > MOST_OBJECTS:
        _check_count(plan, sum(count_objects(files[path]) for path in resources))
    for path in sorted(resources | plan.reads.paths(FileRole.PATCH, FileRole.PLUGIN)):
        if len(_ALIAS.findall(files[path])) > _MANY_ALIASES and (error := _breach(files[path])):
            raise OverLimit(
                f"{code(f'{path}:{error.line}')} is past a limit: {error.problem}. Use fewer."
            )


def check_output(plan: Plan, output: str) -> None:
    texts = output.split("\n---\n")
    _check_count(plan, len(texts))
    for text in texts:
        if any(sign in text for sign in _SIGNS_OF_DEPTH) and (error := _breach(text)):
            raise OverLimit(f"{_build(plan)} has an object that is {error.problem}. Flatten it.")


def _check_count(plan: Plan, objects: int) -> None:
    if objects > MOST_OBJECTS:
        raise OverLimit(
            f"{_build(plan)} has over {MOST_OBJECTS:,} objects. Split it into Kustomizations."
        )


def _breach(text: str | bytes) -> YamlOverLimit | None:
    try:
        list(load_all(text))
    except YamlError as error:
        return error if isinstance(error, YamlOverLimit) else None
    return None


def _build(plan: Plan) -> str:
    return f"The build of {code(plan.folder or '.')}"
