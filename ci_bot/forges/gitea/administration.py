"""Sets a repository up on Gitea."""

from urllib.parse import quote

from ci_bot.core.config.service import Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import Json
from ci_bot.core.text import code
from ci_bot.forges.gitea.client import GiteaApi


class GiteaAdministration:
    side_effects = "A pull request must then be up to date with the branch before it is merged."

    def __init__(self, settings: Settings, repository: str) -> None:
        self._settings = settings
        self._api = GiteaApi(settings.gitea, f"/repos/{repository}")

    def set_webhook(self, url: str) -> None:
        """Gitea's API cannot change a webhook's secret, so a new webhook takes its place."""
        old = [hook["id"] for hook in self._api.pages("/hooks") if hook["config"].get("url") == url]
        secret = self._settings.gitea.webhook_secret.get_secret_value()
        config = {"url": url, "content_type": "json", "secret": secret}
        events = ["push", "pull_request"]  # the second includes comments and reviews
        hook = {"type": "gitea", "active": True, "events": events, "config": config}
        self._api.call("POST", "/hooks", hook)
        for number in old:
            self._api.call("DELETE", f"/hooks/{number}")

    def require(self, branch: str, app_id: int | None) -> None:
        name = self._settings.status_name
        about = self._api.call("GET", f"/branches/{quote(branch)}")
        others = about["status_check_contexts"] if about["enable_status_check"] else None
        wanted: Json = {
            "enable_status_check": True,
            "status_check_contexts": [*(others or ()), name],
            "block_on_outdated_branch": True,
        }
        if not about["protected"]:
            # Flux's own commits are pushed straight to the branch.
            rule = {"rule_name": branch, "enable_push": True}
            self._api.call("POST", "/branch_protections", rule | wanted)
            return
        rules = [rule["rule_name"] for rule in self._api.call("GET", "/branch_protections")]
        if branch not in rules:
            raise CiBotError(
                f"{code(branch)} is protected by a pattern, which may cover other branches too. "
                f"Under Settings → Branches, require {code(name)} in that rule, or in a new one."
            )
        self._api.call("PATCH", f"/branch_protections/{quote(branch, safe='')}", wanted)
