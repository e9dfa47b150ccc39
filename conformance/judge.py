"""Reviews the edits of a search, and sorts them by whether ci-bot agrees with Flux."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.objects import Json
from ci_bot.report import json as json_format
from ci_bot.review.pipeline import Options, review
from conformance.recordings import Outcome, Recording
from conformance.rules import breaches, new_errors
from conformance.search import CLUSTER, History
from tests.support.repos import Repo

BREACHES = {"1": "green, and Flux fails", "2": "red, and Flux is fine", "3": "`changes` is wrong"}
_UNSEEN = "beyond the rig's sight"
# Some charts' schemas refer to others by URL.
_NEEDS_THE_INTERNET = 'failing loading "http'


def judged(history: History, options: Options) -> Iterator[Json]:
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder))
        base = repo.commit(history.start)
        for number, step in enumerate(history.steps, 1):
            head = repo.commit(step.files)
            with open_repository(repo.path) as repository:
                report = json.loads(
                    json_format.render(review(compare(repository, base, head), options))
                )
            base = head
            found = breaches(Recording(history.name, "", {CLUSTER: step.outcome}), report)
            is_blind = _NEEDS_THE_INTERNET in " ".join(step.outcome.failing.values())
            found = [] if is_blind else found
            result = _UNSEEN if is_blind else _result(step.outcome, report)
            yield {
                "trial": f"{history.name}.{number}",
                "edit": step.edit,
                "builds": step.builds,
                "result": BREACHES[found[0][0]] if found else result,
                "breaches": found,
                "findings": [
                    f"{'hold' if each['holds'] else each['severity']} "
                    f"{each['rule']}: {each['message']}"
                    for each in report["findings"]
                    if each["new"]
                ],
                "flux": step.outcome.as_json(),
            }


def _result(outcome: Outcome, report: Json) -> str:
    if report["held"]:
        return "held" if outcome.failing or outcome.lost else "held, with nothing at stake"
    if new_errors(report, CLUSTER) and not outcome.failing:
        return _UNSEEN
    return "agree"


def as_case(history: History, number: int) -> str:
    """A start for a case: all files before a step, and what the step changes."""
    step = history.steps[number - 1]
    header = {
        "title": step.edit,
        "delete": [name for name, text in step.files.items() if text is None],
    }
    files = {f"base/{name}": text for name, text in history.tree(number - 1).items()}
    files |= {f"head/{name}": text for name, text in step.files.items() if text is not None}
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in header.items() if value]
    return "".join([*lines, *(f"-- {name} --\n{text}" for name, text in files.items())])
