"""No case's answer depends on a shortcut or on a name. TEST_THOROUGH=1 takes all, not a sample."""

import random
from dataclasses import replace

import pytest

from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import Options, review
from tests.support.both_ways import agreed, judged, respelt
from tests.support.cases import Case
from tests.support.data import THOROUGH
from tests.support.kubernetes import shared_server

CASES = Case.all() if THOROUGH else random.Random(1).sample(Case.all(), 8)
# The usual namespace, release and folder of the cases. `apps` is also an API group.
RENAMED = {
    r"\bshop\b": "mall",
    r"\bweb\b": "hub",
    r"(?<=/)apps\b(?!/v\d|\.yaml)|\bapps(?=/(?!v\d))": "work",
}

KNOWN_FAULTS = {
    "broken-parent-keeps-an-unlisted-child": "only the full review finds the deleted claim",
}


def renamed(case):
    deleted = respelt(dict.fromkeys(f"base/{e}" for e in case.header.get("delete", [])), RENAMED)
    header = case.header | {"delete": [each.removeprefix("base/") for each in deleted]}
    return replace(case, header=header, files=respelt(case.files, RENAMED))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_has_one_answer(case, tmp_path, request):
    if case.name in KNOWN_FAULTS:
        request.applymarker(pytest.mark.xfail(reason=KNOWN_FAULTS[case.name]))
    options = Options(apiserver=shared_server(), sources=for_the_command_line(offline=True))

    with open_repository(case.unpack(tmp_path / "fleet").path) as repository:
        report = agreed(compare(repository, "main"), options)
    with open_repository(renamed(case).unpack(tmp_path / "renamed").path) as repository:
        assert judged(review(compare(repository, "main"), options)) == judged(report)
