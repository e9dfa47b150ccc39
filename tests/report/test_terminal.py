import re
import subprocess
import sys
from dataclasses import replace

import click
from hypothesis import given, settings

from ci_bot.report import terminal
from tests.report import hostile, samples
from tests.report.samples import WRONG_TYPE, report_of


def test_a_finding_says_where_why_and_how_to_fix_it():
    assert (
        terminal.render(report_of([WRONG_TYPE]), color=False, width=80)
        == """\
✗ 1 error on `dev`

apps/approle.yaml:8: error [substitution-changes-type]
  `Secret cert-manager/approle` on `dev`
     8 │   secretId: "${VAULT_SECRET_ID}"
  `data.secretId` must be a string, but `${VAULT_SECRET_ID}` makes it a number.
  The value is set at `clusters/dev/apps.yaml:16`.
  It is valid on the other 7 clusters, where the value has letters.
  Fix: Put quotes inside the value, since kustomize removes those around the
  placeholder.
  `ci-bot check --fix` writes this in `clusters/dev/apps.yaml`:
    16 │       VAULT_SECRET_ID: "'48151623'"

Trial merge of `a1b2c3d` into `main`
"""
    )


def test_every_part_is_there_in_order_and_the_verdict_is_repeated_at_the_end():
    parts = [
        "✗ 1 error",
        "`dr` follows tag `v1.8.0`",
        "warning [prunes-data]",
        "2.4.1 → 3.0.0 (major)",
        "Deletes PersistentVolumeClaim shop/uploads",
        "Namespace legacy stays but is no longer managed",
        "HelmRelease cache/valkey",
        "StatefulSet cache/valkey",
        "Already on main",
        "Not checked",
        "✗ 1 error",
        "apps/approle.yaml:8",
    ]
    text = terminal.render(samples.errors(), color=False, width=0)
    assert re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


def test_colour_replaces_backticks_and_marks_diffs():
    plain, colored = (terminal.render(samples.errors(), color=c, width=0) for c in (False, True))
    assert click.unstyle(colored) == plain.replace("`", "")
    assert click.style("+        image: shop/web:1.5.0", fg="green") in colored


def test_a_command_is_not_broken_across_lines():
    finding = replace(WRONG_TYPE, hint="To mend this, you could run `git mv old.yaml new.yaml`.")
    assert "`git mv old.yaml new.yaml`" in terminal.render(report_of([finding]), width=50)


@settings(max_examples=40)
@given(hostile.texts)
def test_a_repository_cannot_steer_a_terminal_or_a_ci_log(text):
    output = terminal.render(hostile.report_with(text), color=False, width=60)
    assert re.sub("[\n\t]", "", output).isprintable()
    assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)


def test_it_loads_no_slow_library():
    probe = "import sys, ci_bot.report.terminal, ci_bot.report.json; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"jinja2", "rich", "pydantic"} & set(loaded)
