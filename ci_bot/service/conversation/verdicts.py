"""From the outcome of a review to the status, and the notes that explain it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ci_bot.core.errors import CiBotError, Transient
from ci_bot.core.findings import Finding, Severity
from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.forges.protocol import CheckAnnotation, State, Status
from ci_bot.report import markdown
from ci_bot.report.headline import headline
from ci_bot.report.wording import explanation, unmarked
from ci_bot.service.store.records import Override, Record

# Stands among a record's errors for a review that gave no result, so that it can be overridden.
NO_RESULT = "could-not-run"
_LONGEST_DETAILS = 60_000
_LONGEST_DESCRIPTION = 1000
_MOST_DETAILED = 50
_MOST_LOGGED = 3


@dataclass(frozen=True)
class NoReport:
    """Why there is no report."""

    title: str
    messages: tuple[str, ...]
    can_override: bool = True
    # It may pass by itself, as an outage does.
    transient: bool = False
    # There was nothing to check.
    passes: bool = False


Outcome = Report | NoReport


def could_not_run(reason: str, prefix: str, transient: bool = False) -> NoReport:
    recheck = code(f"{prefix} recheck")
    if transient:
        retry = f"The bot tries again by itself. Comment {recheck} to have it do so now."
    else:
        retry = f"Push a commit, or comment {recheck}, to try again."
    messages = (*filter(None, reason.split("\n")), retry)
    return NoReport("Could not check this commit", messages, transient=transient)


def stopped_by(error: CiBotError, prefix: str) -> NoReport:
    return could_not_run(str(error), prefix, isinstance(error, Transient))


def from_fork(prefix: str, commit: str) -> NoReport:
    remedy = (
        "Rendering runs tools on the fork's files. Someone with write access can read the change, "
        f"then comment {code(f'{prefix} recheck {commit[:12]}')} to have this commit checked."
    )
    return NoReport("Not checked: this change comes from a fork", (remedy,), can_override=False)


def unconfined(prefix: str) -> NoReport:
    why = (
        "The bot's machine has no Landlock, so it cannot confine the tools that would read the "
        "fork's files. Push the change to a branch of this repository, or have a maintainer "
        f"comment {code(f'{prefix} override REASON')}."
    )
    return NoReport("Not checked: forks are not rendered here", (why,))


def errors(outcome: Outcome) -> list[str]:
    """All that an override must cover."""
    if isinstance(outcome, NoReport):
        return [NO_RESULT] if outcome.can_override else []
    stakes = {stake for finding in outcome.holding for stake in finding.stakes}
    return sorted(stakes | {finding.key for finding in outcome.findings if finding.blocks})


def as_keys(stored: Sequence[str], outcome: Outcome) -> list[str]:
    """Earlier releases stored a finding's identity, which changes when its message is reworded."""
    if isinstance(outcome, NoReport):
        return list(stored)
    known = [each for each in outcome.findings if not each.ids.isdisjoint(stored)]
    others = set(stored).difference(*(each.ids for each in known))
    return sorted(others | {each.key for each in known})


def obstacle(outcome: Outcome) -> str:
    """What kept a review from its answer, for the log."""
    if isinstance(outcome, NoReport):
        return outcome.messages[0]
    return " ".join(finding.message for finding in outcome.unfinished[:_MOST_LOGGED])


def status(
    outcome: Outcome, overrides: Sequence[Override | None] = (), url: str = "", *, advisory: bool
) -> Status:
    if isinstance(outcome, NoReport):
        passed, shown = outcome.passes, []
        description = unmarked(f"{outcome.title}. {outcome.messages[0]}")[:_LONGEST_DESCRIPTION]
    else:
        # What has been pushed to a branch is past holding.
        passed = not outcome.has_errors if outcome.revisions.pushed else outcome.verdict == "pass"
        description, shown = headline(outcome), list(filter(_is_loud, outcome.findings))
    if users := _overriders(outcome, overrides):
        passed, description = True, f"Overridden by {', '.join(users)}: {description}"
    if advisory and not passed:
        passed, description = True, f"Advisory, would fail: {description}"
    shown = shown[:_MOST_DETAILED]
    annotations = tuple(filter(None, map(_annotation, shown)))
    state = State.SUCCESS if passed else State.FAILURE
    return Status(state, description, url, _details(shown), annotations)


def notes(record: Record) -> list[str]:
    messages = []
    if record.override and record.errors:
        who, why = code(record.override.user), code(record.override.reason)
        messages.append(
            f"Overridden by {who}, until the next push or a new error: {why}"
            if record.excuses(record.errors)
            else f"The override by {who} has lapsed, since it did not cover all that blocks now."
        )
    elif record.lapsed and record.errors:
        who, commit = code(record.lapsed[0]), code(record.lapsed[1][:7])
        messages.append(f"The override by {who} has lapsed: it was for {commit} only.")
    if record.advisory and record.errors:
        messages.append("The bot is only advisory here, so this does not block the merge.")
    elif record.detached and not record.advisory:
        messages.append(
            "The forge refused the bot's status for this commit, so this result does not block "
            "the merge. The bot needs write access to the project in which the commit is checked. "
            "On GitLab, it must also be allowed to merge into the source branch if that is "
            "protected."
        )
    if record.caveat:
        messages.append(record.caveat)
    if record.withheld:
        messages.append(
            "The status stays pending, which blocks no merge into this branch. A pass would still "
            "count after a change of target, until the bot had seen that."
        )
    return messages


def _is_loud(finding: Finding) -> bool:
    return finding.new and (finding.holds or finding.severity is not Severity.NOTICE)


def _overriders(outcome: Outcome, overrides: Sequence[Override | None]) -> list[str]:
    """Who overrode these errors. Nobody, unless each of them is covered."""
    found, users, covered = set(errors(outcome)), set(), set()
    for override in filter(None, overrides):
        if accepted := found.intersection(as_keys(override.errors, outcome)):
            users.add(override.user)
            covered |= accepted
    return sorted(users) if covered == found else []


def _annotation(finding: Finding) -> CheckAnnotation | None:
    if not finding.location or finding.location.side != "head":
        return None
    return CheckAnnotation(finding.location, finding.severity, finding.rule, explanation(finding))


def _details(findings: list[Finding]) -> str:
    text = ""
    for finding in findings:
        longer = f"{text}\n\n{markdown.finding(finding)}".strip()
        if len(longer.encode()) > _LONGEST_DETAILS:
            break
        text = longer
    return text
