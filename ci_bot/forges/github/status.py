"""The two ways to block a merge: an App's check run, and a commit status."""

from ci_bot.core.findings import Severity
from ci_bot.core.objects import Json, text_at
from ci_bot.forges.errors import NOT_OFFERED, tolerating
from ci_bot.forges.github.api import Api
from ci_bot.forges.model import SUPERSEDED, Annotation, State, Status
from ci_bot.report import markup

_LEVELS = {Severity.ERROR: "failure", Severity.WARNING: "warning", Severity.NOTICE: "notice"}
_MOST_ANNOTATIONS = 50


class CheckRuns:
    def __init__(self, api: Api, name: str, app: int) -> None:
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
    title = status.short(255)  # plain text, whereas the summary is Markdown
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


def _annotation(annotation: Annotation) -> Json:
    return {
        "path": annotation.location.file,
        "start_line": annotation.location.line,
        "end_line": annotation.location.line,
        "annotation_level": _LEVELS[annotation.severity],
        "title": annotation.title[:255],
        "message": annotation.message[:16_000],
    }
