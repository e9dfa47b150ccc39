"""The expressions of PrometheusRules."""

import re
from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import matcher
from ci_bot.core.objects import FieldPath, Json, list_at, text_at
from ci_bot.core.text import code
from ci_bot.rules.api import Draft, Inventory, Manifest, check, error, named
from ci_bot.rules.policy.gates import ADMISSION, not_tried, webhook_matches

INVALID_PROMQL = error(
    "invalid-promql",
    summary="A PrometheusRule does not parse; a warning unless git has the operator's webhook",
    example="`increase((a + b)[5m])`",
    remedy="correct the expression",
)

_RULE = ("monitoring.coreos.com", "PrometheusRule")
_WEBHOOKS = (ADMISSION, "ValidatingWebhookConfiguration")
_LONGEST = 10_000  # characters; the parser recurses
# The library refuses these, and some release of Prometheus takes them: an old function, digits in
# groups, arithmetic in a duration, and an offset of nothing.
_DISPUTED = re.compile(
    r"\bholt_winters\b|\b\d+_\d|\[[\w\s.:]*[-+*/%^(][-+*/%^()\w\s.,:]*\]|\boffset\s*(\(|0+[a-z])"
)
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`""")
# Loki's ruler reads this kind too.
_LOG_QUERY = re.compile(r'\}\s*(\|[=~ a-z]|![=~]\s*"")')


def checks_rules(webhook: Json) -> bool:
    """Whether it is the Prometheus operator's."""
    name, path = text_at(webhook, "name"), text_at(webhook, "clientConfig", "service", "path")
    return name.startswith("prometheusrule") or path == "/admission-prometheusrules/validate"


@check.each(_RULE[1])
def invalid_expressions(manifest: Manifest, cluster: Inventory) -> Iterator[Draft]:
    for path, name, text in _expressions(manifest) if manifest.id.group == _RULE[0] else ():
        if len(text) > _LONGEST:
            why = f"reads at most {_LONGEST:,} characters"
            yield not_tried(manifest.at("spec"), "The parser of PromQL", why, [manifest])
        elif text and (reason := parse_error(text)):
            # The parser quotes parts of the text, which no mask would find.
            if any(each in text for each in manifest.secrets):
                reason = "it does not parse"
            outcome = "Prometheus will load none of this object's rules."
            if webhook := _webhook(cluster, manifest):
                outcome = "The Prometheus operator's webhook refuses the object, so Flux fails."
            draft = INVALID_PROMQL.at(
                manifest.at(*path),
                f"The `expr` of {code(name)} in {named(manifest)} is not valid PromQL: "
                f"{code(reason)}. {outcome}",
                "Correct the expression. `promtool check rules` tries it too.",
                key=f"{manifest.label} {name}",
                related={"the webhook": webhook.at("webhooks") if webhook else None},
            )
            yield draft if webhook else draft.as_warning()


def _expressions(manifest: Manifest) -> Iterator[tuple[FieldPath, str, str]]:
    for g, group in enumerate(list_at(manifest.data, "spec", "groups")):
        for r, rule in enumerate(list_at(group, "rules")):
            name = text_at(rule, "alert") or text_at(rule, "record")
            yield ("spec", "groups", g, "rules", r, "expr"), name, text_at(rule, "expr")


def parse_error(text: str) -> str:
    """Empty for an expression that is valid, or may be."""
    import promql_parser

    bare = _STRING.sub('""', text)
    if is_unknown(bare) or _DISPUTED.search(bare) or _LOG_QUERY.search(bare):
        return ""
    try:
        promql_parser.parse(text)
    except ValueError as refusal:
        reason = str(refusal)
        # The library's regular expressions are Rust's, and those of Prometheus are RE2.
        pattern = reason.removeprefix("illegal regex for ")
        return "" if pattern != reason and matcher(pattern, whole=True) else reason
    return ""


def _webhook(side: Inventory, manifest: Manifest) -> Manifest | None:
    for each in side.of_kind(*_WEBHOOKS):
        if each.id.destination == manifest.id.destination and not each.snapshot_at:
            hooks = filter(checks_rules, list_at(each.data, "webhooks"))
            if any(webhook_matches(side, hook, manifest) for hook in hooks):
                return each
    return None
