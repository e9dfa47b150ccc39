"""What blocks a merge: an App's check run, and the branch protection that requires it."""

from functools import cached_property
from urllib.parse import quote

from ci_bot.core.findings import Severity
from ci_bot.core.objects import Json, list_at, text_at, value_at
from ci_bot.forges.errors import NOT_OFFERED, Refused, tolerating
from ci_bot.forges.github.api import GitHubApi
from ci_bot.forges.protocol import SUPERSEDED, CheckAnnotation, State, Status
from ci_bot.report import markup

_LEVELS = {Severity.ERROR: "failure", Severity.WARNING: "warning", Severity.NOTICE: "notice"}
# GitHub refuses more.
_MOST_ANNOTATIONS, _LONGEST_TITLE, _LONGEST_MESSAGE = 50, 255, 16_000
_MERGE_QUEUE = """
query($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) { id } }
}
"""
NOT_ON_THIS_PLAN = (
    "On GitHub Free, a private repository cannot require a status, so the bot comments and blocks "
    "nothing. Make the repository public, or move it to GitHub Pro or Team."
)


class CheckRuns:
    def __init__(self, api: GitHubApi, name: str, app: int) -> None:
        self._api, self._name, self._app = api, name, app
        self._made: dict[str, Json] = {}

    def set(self, commit: str, status: Status, number: int | None = None) -> None:
        run = _run(status)
        latest = self._latest(commit)
        if latest and _shown(latest) == _shown(run):
            return
        run["output"]["annotations"] = list(
            map(_annotation, status.annotations[:_MOST_ANNOTATIONS])
        )
        if latest and latest["status"] != "completed":
            self._made[commit] = self._api.call("PATCH", f"/check-runs/{latest['id']}", run)
        else:
            # Annotations can only be added to, so a new result needs a new run.
            new = {"name": self._name, "head_sha": commit, "external_id": str(number or "")}
            self._made[commit] = self._api.call("POST", "/check-runs", run | new)

    def shows(self, commit: str, status: Status) -> bool:
        """Goes by the headline, since a result is remembered without its details."""
        with tolerating(*NOT_OFFERED):
            latest = self._listed(commit)
            return latest is not None and _headline(latest) == _headline(_run(status))
        return True

    def has_passed(self, commit: str) -> bool:
        with tolerating(*NOT_OFFERED):
            return text_at(self._listed(commit), "conclusion") == State.SUCCESS
        return True

    def abandon(self, commit: str) -> None:
        if (latest := self._latest(commit)) and latest["status"] != "completed":
            output = {"title": SUPERSEDED, "summary": SUPERSEDED}
            ended = {"status": "completed", "conclusion": "cancelled", "output": output}
            self._api.call("PATCH", f"/check-runs/{latest['id']}", ended)

    def _latest(self, commit: str) -> Json | None:
        with tolerating(*NOT_OFFERED):
            return self._listed(commit)
        return self._made.get(commit)

    def _listed(self, commit: str) -> Json | None:
        path = f"/commits/{commit}/check-runs"
        listed = self._api.call("GET", path, check_name=self._name, app_id=self._app)
        return max(listed["check_runs"], key=lambda run: run["id"], default=None)


def _run(status: Status) -> Json:
    title = status.short(_LONGEST_TITLE)  # plain text, whereas the summary is Markdown
    output = {"title": title, "summary": status.details or markup.plain(title)}
    run: Json = {"status": "in_progress", "output": output}
    if status.state is not State.PENDING:
        run |= {"status": "completed", "conclusion": status.state.value}
    if status.url:
        run["details_url"] = status.url
    return run


def _headline(run: Json) -> tuple[str, ...]:
    return run["status"], text_at(run, "conclusion"), text_at(run, "output", "title")


def _shown(run: Json) -> tuple[str, ...]:
    return *_headline(run), text_at(run, "output", "summary").strip()


def _annotation(annotation: CheckAnnotation) -> Json:
    return {
        "path": annotation.location.file,
        "start_line": annotation.location.line,
        "end_line": annotation.location.line,
        "annotation_level": _LEVELS[annotation.severity],
        "title": annotation.title[:_LONGEST_TITLE],
        "message": annotation.message[:_LONGEST_MESSAGE],
    }


class Protection:
    """A branch's rulesets, and its classic protection."""

    def __init__(self, api: GitHubApi, branch: str) -> None:
        self._api, self._branch = api, branch
        self._rules: list[Json] = []
        self.is_on_the_plan = True
        try:
            self._rules = list(api.pages(f"/rules/branches/{quote(branch)}"))
        except Refused as refusal:
            if refusal.status not in (403, 404):  # a plan or a server without rulesets
                raise
            self.is_on_the_plan = "Upgrade to GitHub" not in str(refusal)

    @cached_property
    def _classic_checks(self) -> list[str]:
        branch = self._api.call("GET", f"/branches/{quote(self._branch)}")
        return list(list_at(branch, "protection", "required_status_checks", "contexts"))

    def requires(self, name: str) -> bool:
        names = list(self._classic_checks)
        for rule in self._rules:
            checks = list_at(rule, "parameters", "required_status_checks")
            names += [text_at(check, "context") for check in checks]
        return name.lower() in map(str.lower, names)

    def has_queue(self, repository: str) -> bool:
        """Only GraphQL tells of a queue that classic protection has turned on."""
        if any(rule.get("type") == "merge_queue" for rule in self._rules):
            return True
        owner, name = repository.split("/", 1)
        with tolerating(400, *NOT_OFFERED):  # a server from before there were queues
            found = self._api.graphql(_MERGE_QUEUE, owner=owner, name=name, branch=self._branch)
            return bool(value_at(found, "repository", "mergeQueue"))
        return False

    def wants_up_to_date(self) -> bool | None:
        """None if that is up to classic protection, which only an administrator may read."""
        policy = "parameters", "strict_required_status_checks_policy"
        if any(value_at(rule, *policy) for rule in self._rules):
            return True
        with tolerating(403, 404):
            path = f"/branches/{quote(self._branch)}/protection/required_status_checks"
            return bool(self._api.call("GET", path).get("strict"))
        return None if self._classic_checks else False
