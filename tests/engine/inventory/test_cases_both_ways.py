"""No case's answer depends on a shortcut or on a name. TEST_THOROUGH=1 takes all, not a sample."""

import random
import re
from dataclasses import replace

import pytest

from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import Options, review
from tests.support.both_ways import agreed, judged, respelt
from tests.support.cases import FOLDER, Case
from tests.support.data import THOROUGH
from tests.support.kubernetes import shared_server

CASES = (
    Case.all()
    if THOROUGH
    else [
        *random.Random(1).sample(Case.all(), 8),
        Case.read(FOLDER / "broken-parent-keeps-an-unlisted-child.txtar"),
    ]
)
# The usual namespace, release and folder of the cases. `apps` is also an API group.
RENAMED = {
    r"\bshop\b": "mall",
    r"\bweb\b": "hub",
    r"(?<=/)apps\b(?!/v\d|\.yaml)|\bapps(?=/(?!v\d))": "work",
}

_KUSTOMIZATION = re.compile(r"(kind: Kustomization\nmetadata:.*\n(?: .*\n)*spec:\n)")


def renamed(case):
    deleted = respelt(dict.fromkeys(f"base/{e}" for e in case.header.get("delete", [])), RENAMED)
    header = case.header | {"delete": [each.removeprefix("base/") for each in deleted]}
    return replace(case, header=header, files=respelt(case.files, RENAMED))


def through_a_variable(case):
    """With the namespace `shop` put together by Flux. None where that would mean something else."""
    if any(re.search(r"\$|sops|postBuild", text) for text in case.files.values()):
        return None
    files = {}
    for path, text in case.files.items():
        files[path] = _KUSTOMIZATION.sub(r"\1  postBuild: {substitute: {END: op}}\n", text)
        if path.split("/")[1] == "apps":
            files[path] = re.sub(r"(?<=[nN]amespace: )shop\b", '"sh${END}"', files[path])
    is_substituted = any("{END: op}" in text for text in files.values())
    return replace(case, files=files) if is_substituted and "${END}" in repr(files) else None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_has_one_answer(case, tmp_path):
    options = Options(apiserver=shared_server(), sources=for_the_command_line(offline=True))

    with open_repository(case.unpack(tmp_path / "fleet").path) as repository:
        report = agreed(compare(repository, "main"), options)
    for number, other in enumerate(filter(None, [renamed(case), through_a_variable(case)])):
        with open_repository(other.unpack(tmp_path / str(number)).path) as repository:
            assert judged(review(compare(repository, "main"), options)) == judged(report)
