"""What an object's schema finds wrong with it."""

from typing import NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.objects import dotted, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import rename_key, rewrite_value, set_value
from ci_bot.core.yaml.scalars import typed
from ci_bot.flux.installation import Installation, controller_of
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Blame,
    FieldValue,
    Flaw,
    Rule,
    Trait,
    Unserved,
    Violation,
    brought_by,
    error,
    hold,
    not_checked,
    notice,
    type_name,
    warning,
)

UNKNOWN_FIELD = error(
    "unknown-field",
    summary="An object has a field that its kind refuses",
    example="`imag:` for `image:`; a JSON patch with `path: spec/size`",
    remedy="use the suggested field or indentation; start a patch's path with `/`",
    traits=Trait.VOIDS_SPEC,
)
UNKNOWN_FIELD_DROPPED = warning(
    "unknown-field-dropped",
    summary="An unknown field is silently dropped",
    example="`imagePullpolicy: Always` in a Deployment, which applies without it",
    remedy="correct the name or the indentation",
)
WRONG_TYPE = error(
    "wrong-type",
    summary="A value has the wrong type",
    example='`port: "80"`; an env `value: 1`; `dependsOn:` with nothing under it',
    remedy="remove or add the quotes; remove the empty field",
)
MISSING_FIELD = error(
    "missing-field",
    summary="A required field is missing",
    example="an Alert without `eventSources`; a TLS Secret without `tls.key`",
    remedy="add it",
)
INVALID_VALUE = error(
    "invalid-value",
    summary="A value does not fit its schema",
    example="`interval: 1d`; `type: Slack`; `memory: 512MB`; `name: My_Map`",
    remedy="write `24h`, `slack`, `512Mi`, `my-map`",
)
INVALID_BASE64 = error(
    "invalid-base64",
    summary="A value is not base64",
    example="a token pasted under a Secret's `data`",
    remedy="encode it, or put it under `stringData`",
)
DUPLICATE_ENTRY = error(
    "duplicate-entry",
    summary="A list has two entries with the same key",
    example="two env entries named `MODE`",
    remedy="remove one",
)
NAMESPACE_NOT_SPECIFIED = error(
    "namespace-not-specified",
    summary="A namespaced object has no namespace",
    example="a ConfigMap without one, in a Kustomization without `targetNamespace`",
    remedy="set one: Flux has no default",
)
LABELS_LOST = warning(
    "labels-lost",
    summary="Flux drops all labels of an object, since one is not a string",
    example="the label `release: 1.30`",
    remedy="quote it; for a variable, see `substitution-changes-type`",
)
API_NOT_SERVED = error(
    "api-not-served",
    summary="The cluster does not serve an API version or a kind",
    example="`policy/v1beta1`; `kind: Deploymnet`",
    remedy="use the one named; for an older cluster, set its version in `.ci-bot.yaml`",
)

SUBSTITUTION_CHANGES_TYPE = error(
    "substitution-changes-type",
    summary="A variable turns a string into a number or a boolean",
    example='`value: "${ID}"` with `ID: "123"`: kustomize removes the quotes',
    remedy="write `\"${quote:='}${ID}${quote:='}\"`",
)
SUBSTITUTION_NOT_RUN = error(
    "substitution-not-run",
    summary="A placeholder is left in place, and is refused",
    example="`name: ${NAME:=shop}` under a Kustomization that defines no variable",
    remedy="define any one variable in `postBuild.substitute`",
)
DEFAULT_NOT_SUBSTITUTED = warning(
    "default-not-substituted",
    summary="A placeholder is left in place, in a field that takes any text",
    example="`image: ${IMAGE:=web}` under a Kustomization that defines no variable",
    remedy="define any one variable in `postBuild.substitute`",
    follows_from=echoes.warns_at_an_error,
)

REJECTED_BY_APISERVER = error(
    "rejected-by-apiserver",
    summary="The API server refuses an object",
    example="a memory request above its limit; a broken CEL rule of a CRD",
    remedy="meet the rule that the server names",
)
IMMUTABLE_FIELD = error(
    "immutable-field",
    summary="The change edits a field that cannot change",
    example="a new image in a Job; another `storageClassName` in a claim",
    remedy="rename the object, or let Flux replace it with the `force` annotation",
)
FORCED_RECREATION = notice(
    "forced-recreation",
    summary="With `force`, Flux deletes an object and creates it again",
    example="a Deployment's selector changes under `force: true`",
    remedy="expect a short interruption",
)
FORCED_RECREATION_LOSES_DATA = hold(
    "forced-recreation-loses-data",
    summary="With `force`, Flux deletes an object that holds data",
    example="a claim's class changes under `force: true`",
    remedy="copy the data to a claim of another name",
)
FAILS_WHEN_RECREATED = warning(
    "fails-when-recreated",
    summary="An object still applies, but could not be created again",
    example="a CRD lowers `maximum` to 5 while an object has 8",
    remedy="change the object too",
)
HELM_MAY_REFUSE = hold(
    "helm-may-refuse",
    summary="Helm refuses a field if it applies on the server's side",
    example="the chart of an existing release renders an unknown field",
    remedy="correct the value or the template",
)

SCHEMA_NOT_CHECKED = not_checked(
    "schema-not-checked",
    summary="An object's kind has no known schema",
    example="a custom resource whose CRD is not in git",
    remedy="name its CRD under `crd_folders` or `crd_urls`",
)
APISERVER_NOT_CHECKED = not_checked(
    "apiserver-not-checked",
    summary="The throw-away API server was not asked",
    example="`--no-apiserver`; a platform without a build of `kube-apiserver`",
    remedy="leave the flag out, or name your own binaries of the server and etcd",
)


class Words(NamedTuple):
    rule: Rule
    message: str
    hint: str
    fix: Fix | None = None
    detail: str = ""
    # The line to edit, if it is not the one to blame.
    place: Location | None = None
    fix_keeps_strings: bool = False


def violated(blame: Blame, violation: Violation) -> Words:
    field = blame.field
    match violation.fault:
        case Flaw.UNKNOWN_FIELD:
            return _unknown_field(blame, violation)
        case Flaw.TYPE | Flaw.LABEL_TYPE:
            return _wrong_type(blame, violation)
        case Flaw.NULL:
            message = f"{field.name} is empty, but must be {violation.expected}."
            return Words(WRONG_TYPE, message, "Give it a value, or remove the line.")
        case Flaw.REQUIRED:
            return Words(MISSING_FIELD, f"{field.name} is required.", "Add it.")
        case Flaw.DUPLICATE:
            return _duplicate(field, violation)
        case Flaw.BASE64:
            plain = "stringData" if field.manifest.id.kind == "Secret" else "data"
            hint = f"Encode it with `base64`, padding included, or put it under `{plain}`."
            return Words(INVALID_BASE64, f"{field.name} is not valid base64.", hint)
        case Flaw.NO_NAMESPACE:
            return Words(
                NAMESPACE_NOT_SPECIFIED,
                f"A {code(field.manifest.id.kind)} needs a namespace, and Flux has no default.",
                "Set `metadata.namespace`, `namespace` in its `kustomization.yaml`, or "
                f"`targetNamespace` on Kustomization {code(field.manifest.owner.label)}.",
            )
    return _invalid_value(blame, violation)


def unserved(
    field: FieldValue, answer: Unserved, flux: Installation
) -> tuple[str, str, tuple[str, str] | None]:
    """The message, the hint, and what to replace with what."""
    written, kind = text_at(field.manifest.data, "apiVersion"), field.manifest.id.kind
    if answer.use_kind:
        message = f"{code(written)} has no kind {code(kind)}."
        return message, f"Did you mean {code(answer.use_kind)}?", (kind, answer.use_kind)
    message = f"The cluster does not serve {code(kind)} in {code(written)}"
    if answer.needs_controller:
        hint = "Add it to the FluxInstance's `components`, or bootstrap with `--components-extra`."
        return f"{message}: it does not run {answer.needs_controller}.", hint, None
    hint = "Check `apiVersion` and `kind`."
    if answer.removed_in:
        message, hint = f"{message}, which {answer.removed_in} removed", "Remove the object."
    elif answer.needs:
        message, hint = f"{message}, which came with {answer.needs}", "Upgrade Flux first."
    message += "."
    if answer.use_version:
        hint = f"Use {code(answer.use_version)}."
    product, _, _ = (answer.removed_in or answer.needs).partition(" ")
    if product == "Flux" and flux.shown_minor is None:
        message += " Git does not show the cluster's Flux, so a recent one is assumed."
    elif product == "Flux" and flux.unlisted_file:
        message += f" This assumes that the cluster runs the Flux of {code(flux.unlisted_file)}."
    if product == "Kubernetes" or (product and not flux.is_certain):
        age = "newer" if answer.needs else "older"
        hint += f" If the cluster is {age}, set its `{product.lower()}_version` in `.ci-bot.yaml`."
    return message, hint, (written, answer.use_version) if answer.use_version else None


def _unknown_field(blame: Blame, violation: Violation) -> Words:
    field, meant, consequence = blame.field, violation.meant_field, blame.problem.consequence
    message = f"{field.name} is not a field of {code(field.manifest.id.kind)}"
    if violation.meant_is_required and meant:
        message += f", and {code(dotted(meant))} is required."
    elif consequence:
        other = FieldValue(field.manifest, consequence.path)
        reason = f": {other.retold(consequence.detail)}" if consequence.detail else " as missing"
        message += f". It is dropped, and the API server then rejects {other.name}{reason}."
    else:
        message += "." if violation.refused else ", so it is silently dropped and has no effect."
    rule = UNKNOWN_FIELD if violation.refused or consequence else UNKNOWN_FIELD_DROPPED
    tree, at = blame.view.tree, blame.written_at
    if blame.operation and not blame.operation[1].startswith("/"):
        written = blame.operation[1]
        message += (
            f" The patch's path {code(written)} has no leading slash, so kustomize ignores its "
            "first step."
        )
        return Words(
            rule,
            message,
            f"Write {code('/' + written)}.",
            set_value(tree, at, written, f"/{written}"),
        )
    below_spec = ".".join(step for step in field.path[1:] if isinstance(step, str))
    if controller_of(field.manifest.id) and (
        minor := brought_by(field.manifest.id.kind, below_spec)
    ):
        return Words(rule, f"{message} It came with Flux 2.{minor}.", "Upgrade Flux first.")
    if not meant:
        return Words(rule, message, "Remove it, or check where it belongs.")
    if meant[:-1] != field.path[:-1]:
        way = "too little" if len(meant) > len(field.path) else "too far"
        return Words(rule, message, f"Did you mean {code(dotted(meant))}? It is indented {way}.")
    old, new = str(field.path[-1]), str(meant[-1])
    # In a JSON patch, the key is a step of a path.
    fix = rename_key(tree, at, old, new) or set_value(tree, at, f"/{old}", f"/{new}")
    return Words(rule, message, f"Did you mean {code(meant[-1])}?", fix)


def _wrong_type(blame: Blame, violation: Violation) -> Words:
    field, value, expected = blame.field, blame.field.value, violation.expected
    tree, at, fix = blame.view.tree, blame.written_at, None
    found = f"{field.shown} is {type_name(value)}" if field.shown else f"it is {type_name(value)}"
    hint = f"Write {expected}."
    if "string" in expected and isinstance(value, int | float):
        hint, fix = (
            "Put it in quotes.",
            rewrite_value(tree, at, lambda text: typed(text) == value, '"{}"'),
        )
    elif isinstance(value, str) and _reads_as(value, expected) and not blame.use:
        hint, fix = "Remove the quotes.", rewrite_value(tree, at, value.__eq__, value)
    elif expected == "a list" and isinstance(value, dict):
        hint = "Start each item with `- `."
    elif expected == "a map" and isinstance(value, str) and _takes_names(field) and field.shown:
        hint = f"Write {code(f'name: {value}')}."
    message = f"{field.name} must be {expected}, but {found}."
    if violation.fault is Flaw.LABEL_TYPE:
        return Words(LABELS_LOST, f"{message} {loss(field)}", hint, fix)
    return Words(WRONG_TYPE, message, hint, fix)


def _takes_names(field: FieldValue) -> bool:
    named = [step for step in field.path if isinstance(step, str)][-1:]
    return any(each in ("dependsOn", "imagePullSecrets") or each.endswith("Ref") for each in named)


def loss(field: FieldValue) -> str:
    return f"Flux then silently applies the object without any of its own {field.path[1]}."


def _reads_as(text: str, expected: str) -> bool:
    bare = type_name(typed(text))
    return bare in expected or (isinstance(typed(text), int) and "integer" in expected)


def _duplicate(field: FieldValue, violation: Violation) -> Words:
    first = FieldValue(field.manifest, violation.meant_field or ())
    same = f"the same {violation.expected}" if violation.expected else "the same value"
    shown = f", {field.shown}" if field.shown else ""
    entries = FieldValue(field.manifest, first.path[:-1]).name
    message = f"Two entries of {entries} have {same}{shown}."
    return Words(DUPLICATE_ENTRY, message, "Remove or change one of them.")


def _invalid_value(blame: Blame, violation: Violation) -> Words:
    field, meant = blame.field, violation.meant_value
    message = f"{field.name} must be {violation.expected}"
    message += f", but is {field.shown}." if field.shown else "."
    if field.path[-4:] == ("chart", "spec", "sourceRef", "kind") and field.value == "OCIRepository":
        hint = "Replace `spec.chart` with `spec.chartRef`, which takes an OCIRepository."
        return Words(INVALID_VALUE, message, hint)
    if not meant or not field.shown:
        is_duration = "(ms|s|m|h)" in violation.expected or "(ms|s|m))" in violation.expected
        hint = "Write a duration such as `30s`, `10m` or `24h`." if is_duration else ""
        return Words(INVALID_VALUE, message, hint or "Change the value to fit.")
    at = blame.set_at if blame.use else blame.written_at
    fix = rewrite_value(blame.view.tree, at, str(field.value).__eq__, meant)
    return Words(INVALID_VALUE, message, f"Did you mean {code(meant)}?", fix)
