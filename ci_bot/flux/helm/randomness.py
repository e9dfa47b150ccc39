"""Output that differs from run to run: passwords, certificates, times, and checksums of them."""

import re
from dataclasses import replace

from ci_bot.core.markers import unknown
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.helm.actions import outside_quotes, split_actions, templates_of
from ci_bot.flux.helm.template import Job

RANDOM = unknown("random")

_FUNCTIONS = re.compile(
    r"(?<![\w.$])(rand[A-Z]\w+|gen[A-Z]\w+|uuidv4|now|ago|htpasswd|bcrypt|encryptAES|shuffle)\b"
)
_NOW = re.compile(r"(?<![\w.$])now\b")
_LONG_AGO = '(toDate "2006-01-02 15:04:05" "2001-02-03 04:05:06")'


def second_run(job: Job) -> Job | None:
    """A run whose output differs wherever it is random, or None if nothing can be."""
    texts = {p: text for p, text in templates_of(job.chart).items() if _FUNCTIONS.search(text)}
    in_values = as_json(job.values)  # which a chart may pass to `tpl`
    if not texts and not ("{{" in in_values and _FUNCTIONS.search(in_values)):
        return None
    # Two runs in a row would agree on the time, and two on different days would not.
    moved = {path: _long_ago(text) for path, text in texts.items() if _NOW.search(text)}
    return replace(job, chart=job.chart.with_files(moved), run=2)


def _long_ago(text: str) -> str:
    pieces = split_actions(text)
    for number in range(1, len(pieces), 2):
        moved = outside_quotes(pieces[number], lambda code: _NOW.sub(_LONG_AGO, code))
        pieces[number] = f"{{{{{moved}}}}}"
    return "".join(pieces)
