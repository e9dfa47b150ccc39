"""What a Kyverno policy enforces, on which objects, and which parts need a cluster to run."""

import json
import re
from functools import cached_property

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import matches
from ci_bot.core.objects import ANY, PODS, Json, list_at, map_at, text_at, value_at, walk
from ci_bot.core.structs import entity
from ci_bot.rules.api import Inventory, Manifest
from ci_bot.rules.policy.gates import rules_match

CLASSIC, CEL = "kyverno.io", "policies.kyverno.io"

_DOUBTS = {
    r'"(apiCall|configMap|globalReference|imageRegistry)": \{'
    r"|\b(resource|http|globalContext|image)\.[A-Za-z]+\(|paramKind": "reads from the cluster",
    r'"(verifyImages|attestors)":': "verifies signatures",
    r'"(subjects|roles|clusterRoles)": \[|userInfo|serviceAccountName(space)? *\}\}'
    r"|request\.(roles|clusterRoles)|\bauthorizer\b": "depends on who applies the object",
    r"\boldObject\b": "compares with the object in the cluster",
}
_LONGEST_NAME = 63
# Kyverno's own settings pass over these, unless they are told otherwise.
_FILTERED = ("kube-system", "kube-public", "kube-node-lease", "kyverno")


@entity
class PolicyRule:
    policy: Manifest
    # One of a classic policy's rules, or the whole spec of a policy in CEL.
    body: Json
    path: tuple[str | int, ...]

    @property
    def is_cel(self) -> bool:
        return self.policy.id.group == CEL

    @property
    def name(self) -> str:
        return text_at(self.body, "name")

    @cached_property
    def text(self) -> str:
        return json.dumps(self.body, ensure_ascii=False, sort_keys=True)

    @property
    def mutates(self) -> bool:
        return "mutate" in self.body or "mutations" in self.body

    @property
    def enforces(self) -> bool:
        if self.is_cel:
            actions = list_at(self.body, "validationActions") or ["Deny"]
            return "validations" in self.body and "Deny" in actions
        spec, check = map_at(self.policy.data, "spec"), map_at(self.body, "validate")
        checks = [check] if check else list_at(self.body, "verifyImages")
        actions = [
            text_at(each, "failureAction") or text_at(spec, "validationFailureAction")
            for each in checks
        ]
        overrides = list_at(check, "failureActionOverrides")
        overrides = overrides or list_at(spec, "validationFailureActionOverrides")
        actions += [text_at(each, "action") for each in overrides if checks]
        return any(each.lower() == "enforce" or is_unknown(each) for each in actions)

    @property
    def allows_existing(self) -> bool:
        """Whether an object that breaks it already may still be updated."""
        return (
            not self.is_cel
            and value_at(self.body, "validate", "allowExistingViolations") is not False
        )

    @cached_property
    def doubt(self) -> str:
        """Why the program cannot tell what the cluster would. Follows "which"."""
        if is_unknown(self.text) or is_unknown(
            text_at(self.policy.data, "spec", "validationFailureAction")
        ):
            return "has a variable that git does not show"
        return next((why for pattern, why in _DOUBTS.items() if re.search(pattern, self.text)), "")

    def is_called(self, reported: str) -> bool:
        """Also by the names of the rules that Kyverno derives from it for workloads."""
        derived = (f"autogen-{each}{self.name}"[:_LONGEST_NAME] for each in ("", "cronjob-"))
        return self.is_cel or reported in (self.name, *derived)

    def may_match(self, manifest: Manifest) -> bool:
        """Too wide rather than too narrow: the program has the last word."""
        identity, own = manifest.id, self.policy.id
        if identity.destination != own.destination or identity.group in (CLASSIC, CEL):
            return False
        is_local = own.kind == "Policy" or own.kind.startswith("Namespaced")
        if identity.namespace in _FILTERED or (is_local and own.namespace != identity.namespace):
            return False
        # Kyverno extends a rule for pods to the workloads that make them.
        pod = identity._replace(group="", kind="Pod")
        identities = [identity, pod] if identity.group_kind in PODS else [identity]
        if self.is_cel:
            rules = list_at(self.body, "matchConstraints", "resourceRules")
            return any(rules_match(rules, each) for each in identities)
        filters = (each for path, each in walk(self.body.get("match")) if path[-1] == "resources")
        return any(
            matches(part, each.kind)
            for entry in filters
            if any(matches(str(n), identity.namespace) for n in list_at(entry, "namespaces") or "*")
            or not identity.namespace
            for kind in list_at(entry, "kinds")
            for part in str(kind).split("/")[-1:]
            for each in identities
        )


def rules_in(side: Inventory) -> list[PolicyRule]:
    """Those that can refuse an object, or alter it first."""
    found = [
        PolicyRule(policy, map_at(rule), ("spec", "rules", position))
        for policy in side.of_kind(CLASSIC, ANY)
        if policy.id.kind in ("ClusterPolicy", "Policy")
        and value_at(policy.data, "spec", "admission") is not False
        for position, rule in enumerate(list_at(policy.data, "spec", "rules"))
    ]
    found += [
        PolicyRule(policy, map_at(policy.data, "spec"), ("spec",))
        for policy in side.of_kind(CEL, ANY)
        if value_at(policy.data, "spec", "evaluation", "admission", "enabled") is not False
    ]
    return [each for each in found if each.enforces or each.mutates]


def reduced(rules: list[PolicyRule]) -> list[Json]:
    """Their policies, with just these rules. Breaches that exist are told apart by the caller."""
    policies = []
    for policy in dict.fromkeys(each.policy for each in rules):
        spec = map_at(policy.data, "spec")
        if policy.id.group == CLASSIC:
            spec = spec | {"rules": [_strict(each.body) for each in rules if each.policy is policy]}
        policies.append(policy.data | {"spec": spec})
    return policies


def _strict(rule: Json) -> Json:
    if check := map_at(rule, "validate"):
        return rule | {"validate": check | {"allowExistingViolations": False}}
    return rule
