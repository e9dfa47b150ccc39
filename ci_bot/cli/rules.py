"""ci-bot rules"""

import inspect
import json
import sys

import click

from ci_bot.cli import options
from ci_bot.core.errors import CiBotError
from ci_bot.core.matching import nearest
from ci_bot.rules.api import Rule, all_rules

_FIELDS = ("id", "severity", "summary", "example", "remedy")
_INTRODUCTION = """# Rules

Each finding names its rule. An **error** means that Flux would fail, and blocks the merge if the
change brings it. A **warning** means that it applies, but probably does harm or not what was meant.
A **notice** says what was not checked, or is worth knowing. [`.ci-bot.yaml`](configuration.md) can
change a rule's severity or switch it off, and add [rules of your own](house-rules.md).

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
    if output_format == "json":
        described = [{name: getattr(each, name) for name in _FIELDS} for each in rules]
        options.write(json.dumps(described, indent=2))
    elif output_format == "markdown":
        options.write(_page(rules))
    else:
        width = max(len(each.id) for each in rules)
        lines = [f"{each.id:{width}}  {each.severity:7}  {each.summary}" for each in rules]
        if wanted:
            lines += [f"Example: {rules[0].example}", f"Fix: {rules[0].remedy}"]
        options.write("\n".join(lines))
    return 0


def _page(rules: list[Rule]) -> str:
    lines = [_INTRODUCTION]
    for package in sorted({each.section for each in rules}):
        lines += [f"## {inspect.getdoc(sys.modules[package])}", ""]
        lines += ["| rule | severity | meaning | example | fix |", "| --- " * 5 + "|"]
        for each in (each for each in rules if each.section == package):
            cells = (f"`{each.id}`", each.severity, each.summary, each.example, each.remedy)
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)
