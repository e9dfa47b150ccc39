"""Checks a repository's set-up on GitHub."""

from collections.abc import Iterator

from ci_bot.core.objects import Json, text_at
from ci_bot.forges.audit import Audit, Diagnosis, Hook, judged
from ci_bot.forges.github.api import GitHubApi
from ci_bot.forges.github.checks import NOT_ON_THIS_PLAN, Protection

_EVENTS = (
    "pull_request",
    "push",
    "issue_comment",
    "pull_request_review",
    "pull_request_review_comment",
)
_PERMISSIONS = {"checks": "write", "pull_requests": "write", "contents": "read", "issues": "read"}


def examine(audit: Audit) -> Iterator[Diagnosis]:
    api, name = GitHubApi(audit.settings.github, audit.repository), audit.settings.status_name
    yield from _as_app(audit, api) if audit.settings.github.app_id else _with_a_token(audit, api)
    protection = Protection(api, audit.branch)
    if not protection.is_on_the_plan:
        yield audit.blocking(False, NOT_ON_THIS_PLAN)
        return
    yield audit.blocking(
        protection.requires(name),
        f"In the ruleset or protection of {audit.branch}, require the status check `{name}`.",
    )
    has_queue, place = protection.has_queue(audit.repository), "In the ruleset or protection of"
    up_to_date = '"Require branches to be up to date before merging"'
    if (is_prevented := has_queue or protection.wants_up_to_date()) is None:
        unseen = f"Only an administrator may read the classic protection of {audit.branch}."
        yield Diagnosis("unknown", "merging", unseen, f"Make sure that it has {up_to_date}.")
    else:
        remedy = f'{place} {audit.branch}, turn on "Require merge queue", or {up_to_date}.'
        yield audit.merging_together(is_prevented, remedy)
    yield audit.retargeting(
        has_queue,
        f'{place} {audit.branch}, turn on "Require merge queue". Or require `{name}` '
        "only on branches that clusters follow, which covers requests into all the others.",
    )


def _as_app(audit: Audit, api: GitHubApi) -> Iterator[Diagnosis]:
    granted = api.installation["permissions"]
    lacking = [f"{n}: {r}" for n, r in _PERMISSIONS.items() if granted.get(n) not in (r, "write")]
    yield judged(
        not lacking,
        "rights",
        "The App has the permissions that it needs.",
        f"The App lacks {', '.join(lacking)}.",
        "Add them to the App, and accept them for its installation.",
    )
    yield audit.webhook(
        lambda: [
            Hook(text_at(api.as_app("GET", "/app/hook/config"), "url"), api.installation["events"])
        ],
        _EVENTS,
    )


def _with_a_token(audit: Audit, api: GitHubApi) -> Iterator[Diagnosis]:
    if api.is_an_apps:
        ill = "The token is an App's, which lasts an hour. GitHub does not tell its permissions."
        remedy = "Renew it in token_file, or give the bot the App's app_id and private_key."
        yield Diagnosis("warning", "rights", ill, remedy)
    else:
        yield judged(
            api.call("GET", "").get("permissions", {}).get("push"),
            "rights",
            "The bot's account has write access. GitHub does not tell what its token may do.",
            "The bot cannot set a status.",
            "Give its account write access to the repository.",
        )
    yield audit.webhook(lambda: map(_hook, api.pages("/hooks")), _EVENTS)


def _hook(hook: Json) -> Hook:
    events = _EVENTS if "*" in hook["events"] else hook["events"]
    return Hook(text_at(hook, "config", "url"), events, hook["active"])
