"""The three rules of conformance, between a recording and `ci-bot check --format json`."""

from collections.abc import Iterator

from ci_bot.core.objects import Json
from conformance.recordings import Outcome, Recording, digest, limits, load


def breaches(recording: Recording, report: Json) -> list[str]:
    """Each starts with the number of its rule. A report that is held is bound only by the third."""
    found = []
    for cluster, outcome in recording.clusters.items():
        faults = [
            *(f"1: {each}" for each in _passed_in_error(outcome, report)),
            *(f"2: {each}" for each in _false_errors(outcome, report, cluster)),
        ]
        if recording.case not in limits("unseen_changes"):
            faults += [f"3: {each}" for each in _wrong_changes(outcome, report, cluster)]
        found += [f"{fault} (on {cluster})" for fault in faults]
    return found


def breaches_of_case(name: str, header: Json, files: dict[str, str], report: Json) -> list[str]:
    """None without a recording that is up to date, for which another test asks."""
    recording = load().get(name)
    is_current = recording and recording.digest == digest(header, files)
    return breaches(recording, report) if recording and is_current else []


def new_errors(report: Json, cluster: str) -> list[Json]:
    return [
        each
        for each in report["findings"]
        if each["new"] and each["severity"] == "error" and cluster in each["clusters"]
    ]


def _passed_in_error(outcome: Outcome, report: Json) -> Iterator[str]:
    if report["verdict"] == "pass":
        for name, message in outcome.newly_failing.items():
            yield f"it passes, and {name} fails: {message}"
        for name in outcome.lost:
            yield f"it passes, and {name} is lost"


def _false_errors(outcome: Outcome, report: Json, cluster: str) -> Iterator[str]:
    for error in [] if outcome.failing else new_errors(report, cluster):
        if error["rule"].partition("/")[0] not in limits("unseen_errors"):
            yield f"nothing fails, but {error['rule']} says: {error['message']}"


def _wrong_changes(outcome: Outcome, report: Json, cluster: str) -> Iterator[str]:
    # Flux stops where it fails, and a report with an error may leave out what it could not build.
    if outcome.failing or new_errors(report, cluster):
        return
    listed: dict[str, set[str]] = {}
    for change in report["changes"]:
        if cluster in change["clusters"]:
            listed.setdefault(change["object"], set()).add(change["action"])
    fates = {name: fate for fate in _LISTED_AS for name in getattr(outcome, fate)}
    for name in sorted(listed | fates):
        fate, actions = fates.get(name, "left alone"), listed.get(name, set())
        # A cluster whose base fails stands somewhere between two commits, which git does not show.
        if outcome.failing_before and fate != "deleted":
            continue
        if actions not in _LISTED_AS.get(fate, [set(), {"orphaned"}]):
            yield f"{name} is {fate}, and is listed as {' and '.join(sorted(actions)) or 'nothing'}"


# For what Flux does to an object, each set of actions that says so.
_LISTED_AS: dict[str, list[set[str]]] = {
    "created": [{"added"}],
    "changed": [{"changed"}, {"added", "orphaned"}],
    "touched": [{"changed"}, {"added"}, {"orphaned"}, set()],
    "deleted": [{"removed"}],
    "recreated": [{"changed"}, {"removed", "added"}],
}
