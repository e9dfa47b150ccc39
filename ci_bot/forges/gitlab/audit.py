"""Checks a project's set-up on GitLab."""

from collections.abc import Iterator

from ci_bot.core.objects import Json
from ci_bot.forges.audit import Audit, Diagnosis, Hook, judged
from ci_bot.forges.gitlab.client import GitLab
from ci_bot.forges.protocol import Role

_EVENTS = {
    "merge_requests_events": "Merge request events",
    "note_events": "Comments",
    "push_events": "Push events",
    "pipeline_events": "Pipeline events",
}


def examine(audit: Audit) -> Iterator[Diagnosis]:
    settings = audit.settings
    forge = GitLab(settings, audit.repository)
    yield judged(
        forge.role(forge.me) >= Role.WRITER,
        "rights",
        "The bot is at least a Developer.",
        "The bot cannot set a status.",
        "Under Manage → Members, give it the role Developer.",
    )
    if settings.gitlab.watches(audit.repository):
        yield judged(
            forge.may_set_statuses(audit.branch),
            "watching",
            f"The bot may set statuses on {audit.branch}.",
            f"GitLab refuses the bot's statuses on {audit.branch}, which is protected.",
            "Allow the bot to merge into it. Otherwise a push that breaks it gets only a comment, "
            "and a merge request from it gets no status.",
            "warning",
        )
    yield audit.webhook(lambda: map(_hook, forge.pages("/hooks")), _EVENTS.values())
    project = forge.call("get", "")
    yield audit.blocking(
        project.get("only_allow_merge_if_pipeline_succeeds"),
        'Under Settings → Merge requests, turn on "Pipelines must succeed".',
    )
    yield audit.merging_together(
        project.get("merge_trains_enabled") or project.get("merge_method", "merge") != "merge",
        "Under Settings → Merge requests, enable merge trains, or choose a merge method with "
        "fast-forward or semi-linear history.",
    )
    yield audit.retargeting(
        project.get("merge_trains_enabled"),
        "Under Settings → Merge requests, enable merge trains. For times when the bot is down, "
        "run `ci-bot check` as a job of their pipeline (docs/ci.md).",
    )


def _hook(hook: Json) -> Hook:
    events = [name for key, name in _EVENTS.items() if hook.get(key)]
    return Hook(hook["url"], events, hook.get("alert_status", "executable") == "executable")
