"""Checks a repository's set-up on Gitea."""

from collections.abc import Iterator
from urllib.parse import quote

from ci_bot.forges.audit import Audit, Diagnosis, Hook, judged
from ci_bot.forges.errors import tolerating
from ci_bot.forges.gitea.client import GiteaApi, requires

_EVENTS = ("push", "pull_request", "pull_request_sync", "pull_request_comment")


def examine(audit: Audit) -> Iterator[Diagnosis]:
    api, name = (
        GiteaApi(audit.settings.gitea, f"/repos/{audit.repository}"),
        audit.settings.status_name,
    )
    rights = api.call("GET", "")["permissions"]
    yield judged(
        rights["admin"],
        "rights",
        "The bot is an administrator.",
        "The bot cannot take commands." if rights["push"] else "The bot cannot set a status.",
        "Under Settings → Collaborators, make it an Administrator.",
        "warning" if rights["push"] else "problem",
    )
    yield audit.webhook(
        lambda: [Hook(h["config"]["url"], h["events"], h["active"]) for h in api.pages("/hooks")],
        _EVENTS,
    )
    branch = api.call("GET", f"/branches/{quote(audit.branch)}")
    yield audit.blocking(
        requires(branch, name),
        f"Under Settings → Branches, protect {audit.branch} and require the status `{name}`.",
    )
    with tolerating(403):  # only an administrator may read the rules
        rules = {rule["rule_name"]: rule for rule in api.call("GET", "/branch_protections")}
        own = rules.get(branch["effective_branch_protection_name"], {})
        yield audit.merging_together(
            own.get("block_on_outdated_branch"),
            f'In the protection of {audit.branch}, turn on "Block merge if pull request is '
            'outdated".',
        )
        requiring = [pattern for pattern, rule in rules.items() if requires(rule, name)]
        yield audit.retargeting(
            requiring == [audit.branch],
            f"Under Settings → Branches, require `{name}` only on branches that clusters follow.",
        )
