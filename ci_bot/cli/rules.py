"""ci-bot rules"""

import inspect
import json
import sys
from pathlib import Path

import click
import yaml

from ci_bot.cli import options
from ci_bot.core.errors import CiBotError
from ci_bot.core.matching import nearest
from ci_bot.core.objects import Json
from ci_bot.rules.api import Rule, all_rules

# For each rule, its case and the diff that mends it. `make format` writes it.
EXAMPLES = Path(__file__).with_name("rule_examples.yaml")

_DATA = "data is at stake"
_LINK = "the link worked before"
_STRICT = "the cluster's Flux may substitute strictly"
_UNSEEN = "the change alters it, and ci-bot lacks a login or may not reach its address"
# The warnings and notices of which only some findings hold, with the condition.
HOLDS_IF = {
    **dict.fromkeys(("helm-reinstalls", "prune-race", "unprotected-move"), _DATA),
    **dict.fromkeys(("script-variable-blanked", "undefined-variable"), _STRICT),
    **dict.fromkeys(("chart-not-checked", "remote-not-checked", "source-not-checked"), _UNSEEN),
    **dict.fromkeys(("broken-tag-filter", "external-secret-key", "monitor-not-selected"), _LINK),
    **dict.fromkeys(("reference-not-granted", "route-not-attached", "selects-nothing"), _LINK),
    "wrong-port": f"{_LINK}, or Flux waits for the workload",
    "deadlock-possible": "the loop may stop this merge",
    "namespace-not-in-git": "its name is a near miss, or git makes the others",
    "prunes-kustomization": "what it holds is out of sight",
    "suspended": "a Kustomization waits for it through `dependsOn`",
    "two-owners": "it is a Kustomization, and its copies differ",
}

_FIELDS = ("id", "severity", "summary", "example", "remedy", "holds")
_INTRODUCTION = """# Rules

Each finding names its rule. An **error** means that Flux would fail, and blocks the merge if the
change brings it. A **hold** is a warning that [waits for a person's word](verdicts.md#holds), and
an error that is not certain becomes one. Any other **warning** means that it applies, but probably
does harm or not what was meant. A **notice** says what was not checked, or is worth knowing.
[`.ci-bot.yaml`](configuration.md) can change a rule's severity, make it hold or switch it off, and
add [rules of your own](house-rules.md).

Each diff is an excerpt of a [case](../tests/cases/README.md) that the tests run: with the lines
marked `-` the finding appears, and with those marked `+` in their place it does not.

`ci-bot rules ID` explains one in the terminal. `ci-bot rules --format markdown` writes this page.
"""


@click.command("rules")
@click.argument("wanted", metavar="[ID]", required=False)
@options.output_format("terminal", "json", "markdown")
def command(wanted: str | None, output_format: str) -> int:
    """List the rules, or explain one."""
    known = all_rules()
    if wanted and wanted not in known:
        close = nearest(wanted, known)
        advice = f"Did you mean {close}?" if close else "`ci-bot rules` lists them."
        raise CiBotError(f"There is no rule {wanted}. {advice}")
    rules = [known[wanted]] if wanted else list(known.values())
    examples = yaml.safe_load(EXAMPLES.read_bytes())
    if output_format == "json":
        options.write(json.dumps([_described(each, examples) for each in rules], indent=2))
    elif output_format == "markdown":
        options.write(_page(rules, examples))
    else:
        width = max(len(each.id) for each in rules)
        lines = [f"{each.id:{width}}  {_weight(each):15}  {each.summary}" for each in rules]
        if wanted:
            lines += _explanation(rules[0])
        if example := examples.get(wanted):
            lines += ["", f"{_caption(example)}:", example["diff"].rstrip()]
        options.write("\n".join(lines))
    return 0


def _weight(rule: Rule) -> str:
    if rule.id in HOLDS_IF:
        return f"{rule.severity} or hold"
    return "hold" if rule.holds else rule.severity


def _explanation(rule: Rule) -> list[str]:
    holds = [f"Holds if: {HOLDS_IF[rule.id]}"] if rule.id in HOLDS_IF else []
    return [*holds, f"Example: {rule.example}", f"Fix: {rule.remedy}"]


def _caption(example: Json) -> str:
    return "Failing (-) and mended (+)" if example["is_mended"] else "Failing"


def _described(rule: Rule, examples: Json) -> Json:
    more = {"holds_if": HOLDS_IF.get(rule.id), "diff": examples.get(rule.id, {}).get("diff")}
    return {name: getattr(rule, name) for name in _FIELDS} | more


def _page(rules: list[Rule], examples: Json) -> str:
    lines = [_INTRODUCTION]
    for package in sorted({each.section for each in rules}):
        lines += [f"## {inspect.getdoc(sys.modules[package])}", ""]
        for rule in (each for each in rules if each.section == package):
            lines += [
                f"### {rule.id}",
                "",
                f"**{_weight(rule).capitalize()}.** {rule.summary}.",
                "",
            ]
            lines += [*(f"- {each}" for each in _explanation(rule)), ""]
            if example := examples.get(rule.id):
                case = f"[{example['case']}](../tests/cases/{example['case']}.txtar)"
                lines += [
                    f"{_caption(example)}, from {case}:",
                    "",
                    f"```diff\n{example['diff']}```",
                    "",
                ]
    return "\n".join(lines)
