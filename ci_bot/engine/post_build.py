"""From a build's documents to the objects that Flux applies."""

from collections.abc import Callable
from dataclasses import replace

from ci_bot.core.yaml.parser import YamlError
from ci_bot.engine import faults
from ci_bot.engine.builds.documents import Document, document
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.manifest import Fault, Kustomization, Manifest
from ci_bot.engine.rendering import Rendering
from ci_bot.engine.variables import Variables
from ci_bot.flux.controller import Controller
from ci_bot.flux.expressions import DEFAULTS, ExpressionError, errors_in
from ci_bot.flux.secrets import secret_values
from ci_bot.flux.substitution import OPT_OUT, Resolved, Scope, opts_out, substitute

# Shorter values turn up in other text by chance.
_SHORTEST_COPIED_SECRET = 6


def post_build(
    kustomization: Kustomization,
    plan: Plan,
    documents: tuple[Document, ...],
    variables: Variables,
    controller: Controller,
    works_around: Callable[[], bool],
) -> Rendering:
    rendering = Rendering(kustomization, plan, variables)
    if documents:
        rendering.faults += variables.faults
    hidden = kustomization.secrets_in_build | _copied_secrets(plan, documents)
    source_is_missing = any(isinstance(f, faults.VariableSourceMissing) for f in variables.faults)
    scope = replace(variables.scope, open=True) if source_is_missing else variables.scope
    for built in documents:
        manifest = Manifest(kustomization, plan, built, built, hidden=hidden)
        if variables.active and built.has_expressions and not _opts_out(built):
            substituted, error = _substituted(manifest, built.text, scope)
            if error:
                failed = replace(substituted, document=built, masked_text=None)
                rendering.faults.append(_fault(failed, error, variables))
                if isinstance(error, ExpressionError) and works_around():
                    substituted, error = _substituted(manifest, _defused(built.text), scope)
                if error:
                    rendering.left_out.append(failed)
                    continue
            manifest = substituted
            rendering.faults += _strict_faults(manifest, controller)
        _add(rendering, manifest)
    return rendering


def _substituted(
    manifest: Manifest, text: str, scope: Scope
) -> tuple[Manifest, ExpressionError | YamlError | None]:
    try:
        result = substitute(text, scope)
        substituted = document(result.text, True)
        masked = result.masked if result.masked != result.text else None
        manifest = replace(manifest, document=substituted, uses=result.uses, masked_text=masked)
        substituted.keeps_layout |= result.only_words
        if not substituted.keeps_layout:
            substituted.data  # noqa: B018  (parsed here, to fail here)
    except (ExpressionError, YamlError) as error:
        return manifest, error
    return manifest, None


def _defused(text: str) -> str:
    """With each bad expression as plain text of the same length."""
    for error in list(errors_in(text)):
        text = f"{text[: error.start]}_{text[error.start + 1 :]}"
    return text


def _opts_out(built: Document) -> bool:
    return OPT_OUT in built.text and opts_out(built.data)


def _fault(manifest: Manifest, error: ExpressionError | YamlError, variables: Variables) -> Fault:
    guessed = any(
        use.resolved in (Resolved.UNKNOWN, Resolved.ASSUMED_DEFAULT) for use in manifest.uses
    )
    if not variables.certain or (
        isinstance(error, YamlError) and guessed and _only_guesses(manifest)
    ):
        return faults.NotChecked(
            "value",
            "Whether its substitution works depends on variables that git does not show.",
            "Supply them under `variables` in `.ci-bot.yaml`.",
            ("spec", "postBuild"),
        )
    if isinstance(error, ExpressionError):
        return faults.BadExpression(manifest, error)
    return faults.BrokenBySubstitution(manifest, error)


def _only_guesses(manifest: Manifest) -> bool:
    """Whether the YAML could be whole with the values that are not known, a quote among them."""
    text = manifest.built.text
    guessed_lines = {
        text.count("\n", 0, use.expression.start)
        for use in manifest.uses
        if use.resolved in (Resolved.UNKNOWN, Resolved.ASSUMED_DEFAULT)
    }
    for use in sorted(manifest.uses, key=lambda use: -use.expression.start):
        start, written = use.expression.start, use.expression.text
        if text.startswith(written, start):
            on_guessed_line = text.count("\n", 0, start) in guessed_lines
            text = (
                text[:start]
                + ("x" if on_guessed_line else use.result)
                + text[start + len(written) :]
            )
    try:
        return bool(document(text, True).data)
    except YamlError:
        return False


def _strict_faults(manifest: Manifest, controller: Controller) -> list[Fault]:
    if not controller.strict:
        return []
    undefined = {
        use.name: use
        for use in reversed(manifest.uses)
        if use.resolved is Resolved.UNDEFINED
        and use.expression.operator not in DEFAULTS
        and (controller.is_2_9 or not use.expression.operator)
    }
    return [faults.UndefinedVariable(manifest, use) for use in reversed(undefined.values())]


def _add(rendering: Rendering, manifest: Manifest) -> None:
    identity = manifest.id
    if not identity.name or not identity.kind:
        rendering.dropped.append(manifest)
    elif identity in rendering.manifests:
        rendering.faults.append(faults.SameObjectTwice(rendering.manifests[identity], manifest))
        rendering.left_out.append(manifest)
    elif not manifest.document.text.startswith("apiVersion: ") and not manifest.data.get(
        "apiVersion"
    ):
        rendering.faults.append(faults.NoApiVersion(manifest))
        rendering.left_out.append(manifest)
    elif identity.group_kind != ("kustomize.config.k8s.io", "Kustomization"):
        rendering.manifests[identity] = manifest


def _copied_secrets(plan: Plan, documents: tuple[Document, ...]) -> frozenset[str]:
    """The values of a build's Secrets that `replacements` could have put into its other objects."""
    if not plan.copies_fields:
        return frozenset()
    values = set()
    for secret in (each for each in documents if each.id.kind == "Secret"):
        for key, (place, text) in secret_values(secret.data).items():
            values |= {text or "", str(secret.data[place][key])}
    names = {part for each in documents for part in each.id}
    return frozenset(
        v for v in values - names if len(v) >= _SHORTEST_COPIED_SECRET and "${" not in v
    )
