"""Builds and substitutes one Kustomization, around its faults where those are not the change's."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ci_bot.core.errors import OverLimit
from ci_bot.core.yaml.parser import YamlError
from ci_bot.engine.artifacts.preparation import sealed_patches
from ci_bot.engine.builds.builder import Build
from ci_bot.engine.builds.documents import Document, document
from ci_bot.engine.builds.salvage import salvage
from ci_bot.engine.inventory.index import Built, ObjectIndex
from ci_bot.engine.objects import faults
from ci_bot.engine.objects.faults import BuildFailed, NotChecked
from ci_bot.engine.objects.manifest import Fault, Kustomization, Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.engine.objects.secret_values import texts_of
from ci_bot.engine.substitution.not_updated import hold_back
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.engine.substitution.variables import Variables, gather
from ci_bot.flux.expressions import DEFAULTS, ExpressionError, errors_in
from ci_bot.flux.installation import Installation
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.substitution import OPT_OUT, Resolved, Scope, opts_out, substitute

# Shorter values turn up in other text by chance.
_SHORTEST_COPIED_SECRET = 6
_NO_API = re.compile(r'apiVersion: ([\d.]+|true|false|null|"")\n')


@dataclass
class Renderer:
    index: ObjectIndex
    variable_sources: VariableSources

    def variables(self, kustomization: Kustomization) -> Variables:
        return gather(
            kustomization, self.variable_sources.look_up, self.index.cluster.settings.variables
        )

    def build(self, kustomization: Kustomization) -> Built:
        plan, faults = self.index.prepared(kustomization)
        if plan is None:
            return Built(Build(), faults)
        builder = self.index.cluster.context.builder
        try:
            if not faults:
                if (build := builder.build(plan)).error is None:
                    return Built(build)
                faults = (BuildFailed(build.error),)
            only_unknown = all(isinstance(each, NotChecked) for each in faults)
            if not only_unknown and not self.index.fails_on_base(kustomization):
                return Built(Build(), faults)
            sealed = sealed_patches(kustomization, plan)
            rest = self.index.cluster.context.downloader.once(
                ("salvage", plan, sealed), partial(salvage, builder, plan, sealed)
            )
        except OverLimit as breach:
            return Built(Build(), (self.index.cluster.excuse(breach),))
        if only_unknown and any(not each.doubtful for each in rest.failures):
            faults = (*faults, BuildFailed(""))
        return Built(rest.build or Build(), faults, rest)

    def render(self, kustomization: Kustomization) -> Rendering:
        rendering = self._from_this_commit(kustomization)
        if kustomization.key in self.index.repaired:
            return self.index.last_built(rendering) or rendering
        if rendering.ok:
            return rendering
        before = self.index.on_base(kustomization)
        rendering.hides_more = before is None or not rendering.unseen() <= before.unseen()
        if rendering.status != "failed" or not self.index.fails_on_base(kustomization):
            has_output = bool(rendering.manifests) or bool(
                rendering.salvage and rendering.salvage.build
            )
            rendering.partial = has_output and (
                rendering.status != "failed" or bool(rendering.salvage)
            )
            return rendering
        rendering.partial = True
        kept: list[Manifest] = []
        if before and before.kustomization.key == kustomization.key:
            kept = [before.manifests[each] for each in before.manifests if each in before.kept]
            rendering.last_built = before.last_built
        elif found := self.index.last_built(rendering):
            kept, rendering.last_built = list(found.manifests.values()), found.last_built
        for each in kept:
            if each.id not in rendering.manifests:
                rendering.manifests[each.id] = replace(each, owner=kustomization)
                rendering.kept.add(each.id)
        return rendering

    def _from_this_commit(self, kustomization: Kustomization) -> Rendering:
        plan = self.index.prepared(kustomization).plan
        build, faults, rest = self.build(kustomization)
        if plan is None or (faults and not build.documents):
            return Rendering(kustomization, plan, faults=list(faults), salvage=rest)
        variables = self.variables(kustomization)
        is_old = partial(self.index.fails_on_base, kustomization)
        flux = self.index.cluster.flux_for(kustomization.id)
        rendering = post_build(kustomization, plan, build.documents, variables, flux, is_old)
        if self.index.previous:
            hold_back(rendering, self.index.previous)
        expands = rendering.ok or is_old()
        rendering.faults[:0], rendering.salvage = faults, rest
        if expands and any(each.group_kind == RESOURCE_SET for each in rendering.manifests):
            from ci_bot.engine.substitution.resource_sets import expand_sets

            expand_sets(self.index, rendering)
        return rendering


def post_build(
    kustomization: Kustomization,
    plan: Plan,
    documents: tuple[Document, ...],
    variables: Variables,
    flux: Installation,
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
            # What a snapshot lacks may be there by now, so the rest is checked all the same.
            if not variables.snapshot_at:
                rendering.faults += _strict_faults(manifest, flux)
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


def _strict_faults(manifest: Manifest, flux: Installation) -> list[Fault]:
    if not flux.strict:
        return []
    undefined = {
        use.name: use
        for use in reversed(manifest.uses)
        if use.resolved is Resolved.UNDEFINED
        and use.expression.operator not in DEFAULTS
        and (flux.minor >= 9 or not use.expression.operator)
    }
    return [faults.UndefinedVariable(manifest, use) for use in reversed(undefined.values())]


def _add(rendering: Rendering, manifest: Manifest) -> None:
    identity, text = manifest.id, manifest.document.text
    # Flux refuses an empty one before it substitutes, and drops what is empty afterwards.
    is_empty = manifest.built.text.startswith('apiVersion: ""')
    if not is_empty and (not (identity.name and identity.kind) or _NO_API.match(text)):
        rendering.dropped.append(manifest)
    elif identity in rendering.manifests:
        rendering.faults.append(faults.SameObjectTwice(rendering.manifests[identity], manifest))
        rendering.left_out.append(manifest)
    elif is_empty or not (text.startswith("apiVersion: ") or manifest.data.get("apiVersion")):
        rendering.faults.append(faults.NoApiVersion(manifest))
        rendering.left_out.append(manifest)
    elif identity.group_kind != ("kustomize.config.k8s.io", "Kustomization"):
        rendering.manifests[identity] = manifest


def _copied_secrets(plan: Plan, documents: tuple[Document, ...]) -> frozenset[str]:
    """The values of a build's Secrets that `replacements` could have put into its other objects."""
    if not plan.copies_fields:
        return frozenset()
    values = {
        text for each in documents if each.id.kind == "Secret" for text in texts_of(each.data)
    }
    names = {part for each in documents for part in each.id}
    return frozenset(
        v for v in values - names if len(v) >= _SHORTEST_COPIED_SECRET and "${" not in v
    )
