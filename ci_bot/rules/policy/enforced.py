"""The ValidatingAdmissionPolicies that a cluster enforces, made ready for an empty server."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import labels_match
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.structs import entity
from ci_bot.rules.api import DRY_RUN_ONLY, BoundPolicy, Inventory, Manifest

GROUP = "admissionregistration.k8s.io"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"

_TOKEN = re.compile(
    r"""(?P<text>[rR](?:'[^'\n]*'|"[^"\n]*")|'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])*'"""
    r"""|"(?:\\.|[^"\\])*")|(?P<space>//[^\n]*|\s)|(?<![\w.?])(?P<params>params)\b""",
    re.S,
)
_WHO_ASKS = re.compile(r"\bauthorizer\b|\brequest\.userInfo\b")
_NAME_LABEL = "kubernetes.io/metadata.name"


@entity
class Enforced:
    """A policy with one of its bindings and, if it takes any, one object of parameters."""

    policy: Manifest
    binding: Manifest
    params: Manifest | None = None
    # Why its verdict cannot be known. Follows "which".
    doubt: str = ""

    @property
    def key(self) -> tuple[ObjectId, ObjectId]:
        return self.policy.id, self.binding.id

    @property
    def denies(self) -> bool:
        return "Deny" in list_at(self.binding.data, "spec", "validationActions")

    @property
    def parts(self) -> list[Manifest]:
        return [each for each in (self.policy, self.binding, self.params) if each]

    @cached_property
    def text(self) -> str:
        """All of its CEL."""
        return "\n".join(_expressions(map_at(self.policy.data, "spec")))

    @cached_property
    def bound(self) -> BoundPolicy:
        """Parameters are written into the expressions, so the server needs no kind for them."""
        spec = {k: v for k, v in map_at(self.policy.data, "spec").items() if k != "paramKind"}
        params = _literal(self.params.data if self.params else None)
        spec = _rewritten(spec, lambda text: _on_one_line(text, params))
        named = text_at(self.binding.data, "spec", "paramRef", "namespace")
        if self.params and self.params.id.namespace and not named:
            namespace = _literal(self.params.id.namespace)
            own = f"has(request.namespace) && request.namespace == {namespace}"
            condition = {"name": "ci-bot-parameters", "expression": own}
            spec["matchConditions"] = [*list_at(spec, "matchConditions"), condition]
        return BoundPolicy(spec, map_at(self.binding.data, "spec", "matchResources"))

    @property
    def reads_namespace(self) -> bool:
        selectors = (
            map_at(self.policy.data, "spec", "matchConstraints", "namespaceSelector"),
            map_at(self.binding.data, "spec", "matchResources", "namespaceSelector"),
        )
        keys = {key for each in selectors for key in map_at(each, "matchLabels")}
        keys |= {text_at(e, "key") for each in selectors for e in list_at(each, "matchExpressions")}
        return bool(keys - {_NAME_LABEL}) or "namespaceObject" in self.text

    def may_match(self, identity: ObjectId) -> bool:
        """Too wide rather than too narrow: the server has the last word."""
        stem = identity.kind.lower()[:-2]
        is_near = identity.destination == self.policy.id.destination
        return (
            is_near
            and identity.group != GROUP
            and any(
                any(group in ("*", identity.group) for group in list_at(rule, "apiGroups"))
                and any(str(each).startswith(("*", stem)) for each in list_at(rule, "resources"))
                for rule in list_at(self.policy.data, "spec", "matchConstraints", "resourceRules")
            )
        )


def enforced_in(side: Inventory) -> list[Enforced]:
    def of_kind(kind: str) -> list[Manifest]:
        # Our own policy never meets Flux.
        return [each for each in side.of_kind(GROUP, kind) if each.id.name != DRY_RUN_ONLY]

    bindings = of_kind(BINDING)
    policies = {(e.id.name, e.id.destination): e for e in of_kind(POLICY)} if bindings else {}
    return [
        enforced
        for binding in bindings
        if (
            policy := policies.get(
                (text_at(binding.data, "spec", "policyName"), binding.id.destination)
            )
        )
        and any(a in ("Deny", "Warn") for a in list_at(binding.data, "spec", "validationActions"))
        for enforced in _with_params(side, policy, binding)
    ]


def _with_params(view: Inventory, policy: Manifest, binding: Manifest) -> Iterator[Enforced]:
    whole = Enforced(policy, binding)
    kind = ObjectId.of(map_at(policy.data, "spec", "paramKind")).group_kind
    reference = map_at(binding.data, "spec", "paramRef")
    if _WHO_ASKS.search(whole.text):
        yield Enforced(policy, binding, doubt="depends on who applies the object")
    elif any(is_unknown(each.document.text) for each in whole.parts):
        yield Enforced(policy, binding, doubt="has a variable that git does not show")
    elif not kind[1] or not reference:
        yield whole
    else:
        near = (e for e in view.of_kind(*kind) if e.id.destination == policy.id.destination)
        found = [each for each in near if _is_named(reference, each)]
        hidden = (is_unknown(e.document.text) or e.secrets or kind[1] == "Secret" for e in found)
        if not found or any(hidden):
            yield Enforced(policy, binding, doubt="takes parameters that git does not show")
        else:
            yield from (Enforced(policy, binding, each) for each in found)


def _is_named(reference: Json, params: Manifest) -> bool:
    if text_at(reference, "namespace") not in ("", params.id.namespace):
        return False
    if name := text_at(reference, "name"):
        return name == params.id.name
    return labels_match(
        map_at(reference, "selector"), map_at(params.applied(), "metadata", "labels")
    )


def _expressions(spec: Json) -> Iterator[str]:
    for name in ("matchConditions", "variables", "validations"):
        yield from (text_at(each, "expression") for each in list_at(spec, name))


def _rewritten(spec: Json, rewrite: Callable[[str], str]) -> Json:
    def entry(each: object) -> Json:
        texts = {key: text_at(each, key) for key in ("expression", "messageExpression")}
        return map_at(each) | {key: rewrite(text) for key, text in texts.items() if text}

    lists = (name for name in ("matchConditions", "variables", "validations") if name in spec)
    kept = {key: value for key, value in spec.items() if key != "auditAnnotations"}
    return kept | {name: [entry(each) for each in list_at(spec, name)] for name in lists}


def _on_one_line(expression: str, params: str) -> str:
    """The server drops a warning that has a line break, and one may quote the expression."""

    def replaced(token: re.Match[str]) -> str:
        return (
            params if token["params"] else " " if token["space"] else token[0].replace("\n", r"\n")
        )

    return _TOKEN.sub(replaced, expression).strip()


def _literal(value: Any) -> str:
    """Kubernetes' CEL wants the entries of a literal to have one type, which `dyn` is."""
    if isinstance(value, dict):
        entries = (f"{json.dumps(k, ensure_ascii=False)}: {_literal(v)}" for k, v in value.items())
        return f"dyn({{{', '.join(entries)}}})"
    if isinstance(value, list):
        return f"dyn([{', '.join(map(_literal, value))}])"
    return f"dyn({json.dumps(value, ensure_ascii=False)})"
