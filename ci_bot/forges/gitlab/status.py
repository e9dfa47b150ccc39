"""A status blocks a merge only as a job of the merge request's head pipeline.

GitLab works out a pipeline's state from its jobs. In one that failed or was skipped before any
job ran, the bot's would be the only one that counts, and its success would be the pipeline's.
"""

from fnmatch import fnmatchcase
from typing import NamedTuple

from gitlab import Gitlab
from gitlab.utils import EncodedId

from ci_bot.core.objects import Json, list_at, text_at
from ci_bot.core.text import code
from ci_bot.forges.errors import NOT_OFFERED, Refused, tolerating
from ci_bot.forges.protocol import SUPERSEDED, Pipeline, State, Status

_STATES = {State.PENDING: "pending", State.SUCCESS: "success", State.FAILURE: "failed"}
_UNFINISHED = ("pending", "running")
_LONGEST = 255
# Starts the bot's description in a skipped pipeline, whose own state changes when a job joins.
_SKIPPED = "CI was skipped. "
_CAVEAT = (
    "This commit's pipeline {} before any job ran, and a passing status would turn it green. "
    "So the bot reports no pass in it. Run a new pipeline."
)


class _Plan(NamedTuple):
    # None if nothing may be written.
    job: Json | None
    # The bot's newest job in that place.
    current: Json | None
    caveat: str = ""

    @property
    def is_done(self) -> bool:
        return not self.job or bool(self.current and _shows(self.current, self.job))


class PipelineStatuses:
    """Those of one commit in one project."""

    def __init__(self, api: Gitlab, name: str, project: int | str, commit: str) -> None:
        self._api, self._name, self._commit = api, name, commit
        self._project = f"/projects/{EncodedId(project)}"

    def set(self, status: Status, place: Pipeline | str) -> str:
        """`place` is the head pipeline or, if there is none, the branch to make one for."""
        jobs = self._jobs()
        plan = self._plan(status, place, jobs)
        if plan.job and not plan.is_done:
            if isinstance(place, str) and not any(job.get("ref") == place for job in jobs or ()):
                self._require_rights(place)
            self._post(plan.job | _address(place))
        if status.state is not State.PENDING:
            # A job left pending in an earlier pipeline would keep that pipeline running for good.
            self._finish([job for job in jobs or () if job is not plan.current], status)
        return plan.caveat

    def shows(self, status: Status, place: Pipeline | str) -> bool:
        jobs = self._jobs()
        return jobs is None or self._plan(status, place, jobs).is_done

    def has_passed(self) -> bool:
        jobs = self._jobs()
        return jobs is None or any(
            (j["name"], j["status"]) == (self._name, "success") for j in jobs
        )

    def _require_rights(self, branch: str) -> None:
        """GitLab makes the pipeline first and refuses the status then, so it would never end."""
        if not may_update(self._api, self._project, branch):
            why = "is protected, and the bot may neither push nor merge to it"
            raise Refused(f"The branch {code(branch)} {why}.", 403)

    def abandon(self) -> None:
        self._finish(self._jobs() or [], None)

    def _plan(self, status: Status, place: Pipeline | str, jobs: list[Json] | None) -> _Plan:
        here = [job for job in jobs or () if job.items() >= _address(place).items()]
        current = next((job for job in reversed(here) if job["name"] == self._name), None)
        can_tell = jobs is not None and all("pipeline_id" in job for job in jobs)
        if not can_tell or any(job["name"] != self._name and _counts(job) for job in here):
            return _Plan(_job(status), current)
        if current:
            is_skipped = _is_in_skipped(current)
        elif (state := self._pipeline_state(place)) in ("failed", "canceled"):
            return _Plan(None, None, _CAVEAT.format("failed"))
        else:
            is_skipped = state == "skipped"
        caveat = _CAVEAT.format("was skipped") if is_skipped else ""
        return _Plan(_job(status, is_skipped), current, caveat)

    def _pipeline_state(self, place: Pipeline | str) -> str:
        """Empty if there is no pipeline yet."""
        with tolerating(*NOT_OFFERED):
            if isinstance(place, Pipeline):
                path = f"{self._project}/pipelines/{place.id}"
                return text_at(self._api.http_request("get", path).json(), "status")
            query = {"sha": self._commit, "ref": place}
            newest_first = self._api.http_list(f"{self._project}/pipelines", query, iterator=True)
            return text_at(next(iter(newest_first), {}), "status")
        return ""

    def _jobs(self) -> list[Json] | None:
        """CI's own too, oldest first. None if GitLab does not tell."""
        path = f"{self._project}/repository/commits/{self._commit}/statuses"
        with tolerating(*NOT_OFFERED):
            jobs = self._api.http_list(path, iterator=True, per_page=100)
            return sorted(jobs, key=lambda job: job.get("id", 0))
        return None

    def _finish(self, jobs: list[Json], status: Status | None) -> None:
        for job in jobs:
            if job["name"] == self._name and job["status"] in _UNFINISHED:
                is_skipped = _is_in_skipped(job)
                ending = _job(status, is_skipped) if status else _canceled(is_skipped)
                place = {key: job[key] for key in ("pipeline_id", "ref") if job.get(key)}
                with tolerating(400, 403, 404):
                    self._post(ending | place)

    def _post(self, status: Json) -> None:
        path = f"{self._project}/statuses/{self._commit}"
        try:
            self._api.http_post(path, post_data={"name": self._name, **status})
        except Refused as refusal:
            if "Cannot transition status" not in str(refusal):  # it is pending already
                raise


def may_update(api: Gitlab, project: str, branch: str) -> bool:
    """Whether the bot may write to the branch's pipelines. True if GitLab does not tell."""

    def read(path: str) -> Json:
        return dict(api.http_request("get", path).json())

    about: Json = {}
    with tolerating(*NOT_OFFERED):
        about = read(f"{project}/repository/branches/{EncodedId(branch)}")
    if not about.get("protected") or about.get("can_push") or about.get("developers_can_merge"):
        return True
    # The right to merge is told only by the rules, which a Developer may be unable to read.
    with tolerating(*NOT_OFFERED):
        me = read("/user")["id"]
        level = read(f"{project}/members/all/{me}")["access_level"]
        rules = api.http_list(f"{project}/protected_branches", iterator=True, per_page=100)
        fitting = (rule for rule in rules if fnmatchcase(branch, rule["name"]))
        grants = (grant for rule in fitting for grant in list_at(rule, "merge_access_levels"))
        return any(_covers(grant, me, level) for grant in grants)
    return False


def _covers(grant: Json, user: int, level: int) -> bool:
    if grant.get("user_id") or grant.get("group_id"):
        return grant.get("user_id") in (user, None)  # a group may well hold the bot
    return bool(0 < (grant.get("access_level") or 0) <= level)


def _address(place: Pipeline | str) -> Json:
    return {"ref": place} if isinstance(place, str) else {"pipeline_id": place.id}


def _job(status: Status, is_skipped: bool = False) -> Json:
    """A skipped job leaves a skipped pipeline as it was."""
    state = "skipped" if is_skipped and status.state is State.SUCCESS else _STATES[status.state]
    prefix = _SKIPPED if is_skipped else ""
    job = {"state": state, "description": prefix + status.short(_LONGEST - len(prefix))}
    if status.url and len(status.url) <= _LONGEST:
        job["target_url"] = status.url
    return job


def _canceled(is_skipped: bool) -> Json:
    return _job(Status(State.FAILURE, SUPERSEDED), is_skipped) | {"state": "canceled"}


def _is_in_skipped(job: Json) -> bool:
    return text_at(job, "description").startswith(_SKIPPED)


def _counts(job: Json) -> bool:
    """Whether it has a say in its pipeline's state."""
    is_optional = job["status"] in ("manual", "canceled") and job.get("allow_failure")
    return job["status"] != "skipped" and not is_optional


def _shows(job: Json, wanted: Json) -> bool:
    if job["status"] in _UNFINISHED:
        return bool(wanted["state"] == "pending")
    same_text = all(text_at(job, k) == text_at(wanted, k) for k in ("description", "target_url"))
    return same_text and job["status"] == wanted["state"]
