"""Why a Kustomization, a HelmRelease or a ResourceSet gives no output.

The checks put these into words.
"""

from collections.abc import Iterable
from typing import Literal

from ci_bot.core.objects import FieldPath, ObjectId
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import YamlError
from ci_bot.engine.objects.manifest import Fault, Manifest, Variable
from ci_bot.flux.artifact import Artifact
from ci_bot.flux.expressions import ExpressionError
from ci_bot.flux.helm.template import HelmFailure
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.flux.substitution import Use


@struct
class NotChecked(Fault):
    """No failure: the result cannot be known from git."""

    cause: Literal["source", "remote", "value"]
    message: str
    hint: str = ""
    # A field of the Kustomization, or an entry of a kustomization file.
    at: FieldPath | Reference = ("spec", "sourceRef")
    # A sentence for all that share the cause, such as a host that is down.
    reason: str = ""
    # The cause is a passing fault.
    transient: bool = False
    # It cannot be fetched, for want of a login, a name or an allowed address, and the user has
    # not put it out of sight.
    is_barred: bool = False
    # The address, if it refuses a client without a login, and Flux has none for it either.
    refused_at: str = ""
    # How a chart fails without what git does not show.
    failure: Fault | None = None


@struct
class SourceNotFound(NotChecked):
    """Not among the Kustomizations walked so far; one found later may yet define it."""

    wanted: ObjectId | None = None


@struct
class SourceFailed(Fault):
    """The source makes no artifact, because of one of its own fields."""

    source: Manifest | None
    field: FieldPath
    message: str
    hint: str


@struct
class PathNotFound(Fault):
    artifact: Artifact


@struct
class BuildFailed(Fault):
    # kustomize's own words, which may quote a Secret. Empty if the plan alone shows the failure.
    output: str


@struct
class VariableSourceMissing(Fault):
    index: int  # in substituteFrom
    wanted: ObjectId
    # The object that the change deletes, or else the generated one that has a hash in its name.
    deleted: Manifest | None = None
    hashed: Manifest | None = None


@struct
class BadVariableName(Fault):
    variable: Variable


@struct
class BadExpression(Fault):
    manifest: Manifest  # as built
    error: ExpressionError


@struct
class UndefinedVariable(Fault):
    """In strict mode."""

    manifest: Manifest
    use: Use


@struct
class BrokenBySubstitution(Fault):
    manifest: Manifest  # as built, with its uses
    error: YamlError


@struct
class SameObjectTwice(Fault):
    first: Manifest
    second: Manifest


@struct
class NoApiVersion(Fault):
    manifest: Manifest


@struct
class RemoteFailed(Fault):
    reference: Reference
    message: str
    hint: str


@struct
class SetNotRendered(Fault):
    """In whole or in part. Its Kustomization is applied all the same."""

    resource_set: Manifest
    field: FieldPath
    message: str
    failed: bool = False
    line: int = 0  # in the field's text


@struct
class ChartFileMissing(Fault):
    holder: Manifest
    field: FieldPath
    path: str
    # None for a file that should be in a packaged chart.
    artifact: Artifact | None


@struct
class ValuesFailed(Fault):
    release: Manifest
    field: FieldPath
    message: str
    hint: str
    # The ConfigMap or Secret, and its key if the fault is in that key's text.
    holder: Manifest | None = None
    key: str = ""


@struct
class TemplateFailed(Fault):
    failure: HelmFailure


@struct
class OutputFailed(Fault):
    """helm succeeds, but a template's output, or a post-renderer, is of no use."""

    template: str
    problem: str
    post_renderer: int | None = None
    # The key of a map that is at fault, which a value may have brought.
    key: str = ""
    hint: str = ""


def is_about_outside_files(fault: Fault) -> bool:
    if isinstance(fault, NotChecked):
        return fault.cause != "value"
    return isinstance(fault, RemoteFailed | SourceFailed)


def first_transient(faults: Iterable[object]) -> NotChecked | None:
    return next((each for each in faults if isinstance(each, NotChecked) and each.transient), None)
