"""A commit template that uses what image-automation-controller has removed."""

import re
from collections.abc import Iterator

from ci_bot.core.objects import text_at
from ci_bot.core.text import code
from ci_bot.rules.api import Draft, Inventory, Manifest, check, hold, named

REMOVED_TEMPLATE_FIELD = hold(
    "removed-template-field",
    summary="A commit template uses a field that Flux has removed",
    example="`{{ range .Updated.Images }}` on Flux 2.7 or later",
    remedy="use `.Changed`",
)

_TEMPLATE = ("spec", "git", "commit", "messageTemplate")
_REMOVED = re.compile(r"\{\{[^}]*?(\.Updated|\.Changed\.ImageResult)\b")
_REMOVED_IN = 7


@check.each("ImageUpdateAutomation")
def removed_template_fields(automation: Manifest, cluster: Inventory) -> Iterator[Draft]:
    found = _REMOVED.search(text_at(automation.data, *_TEMPLATE))
    if found and cluster.cluster.flux.minor >= _REMOVED_IN:
        yield REMOVED_TEMPLATE_FIELD.at(
            automation.at(*_TEMPLATE),
            f"The commit template of {named(automation)} uses {code(found[1])}, which Flux "
            f"2.{_REMOVED_IN} removed. It stalls at its next commit.",
            "Use `.Changed.FileChanges` or `.Changed.Objects`.",
        )
