"""Sets a repository up on GitHub, and registers the App."""

import json
from importlib.resources import files
from urllib.parse import quote

from ci_bot.core.config.service import GitHubSettings, Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import Json, text_at
from ci_bot.forges.errors import ForgeSession
from ci_bot.forges.github.api import GitHubApi
from ci_bot.forges.github.checks import NOT_ON_THIS_PLAN, Protection

# Only an App gets these.
_OF_CHECKS = ("check_run", "check_suite")
_LONGEST_NAME = 34


def _manifest() -> Json:
    return dict(json.loads((files(__package__) / "app-manifest.json").read_bytes()))


def app_manifest(owner: str, home: str, webhook: str, redirect: str) -> Json:
    """Without a `webhook`, for a bot that polls. An App's name is unique on all of GitHub."""
    manifest = _manifest()
    name = f"{manifest['name']}-{owner}"[:_LONGEST_NAME]
    manifest |= {"name": name, "url": home, "redirect_url": redirect}
    if webhook:
        return manifest | {"hook_attributes": {"url": webhook}}
    del manifest["hook_attributes"], manifest["default_events"]
    return manifest


def registered_app(settings: GitHubSettings, code: str) -> Json:
    """With its key and webhook secret, which GitHub gives out only this once."""
    url = f"{settings.api}/app-manifests/{quote(code, safe='')}/conversions"
    return dict(ForgeSession(settings.verify_tls).post(url).json())


class GitHubAdministration:
    side_effects = (
        "This adds a ruleset, under which a pull request must be up to date with the branch, and "
        "direct pushes are refused. Add whoever needs those, such as Flux, to its bypass list."
    )

    def __init__(self, settings: Settings, repository: str) -> None:
        self._settings = settings
        self._api = GitHubApi(settings.github, repository)

    def set_webhook(self, url: str) -> None:
        secret = self._settings.github.webhook_secret.get_secret_value()
        hook = {
            "active": True,
            "events": [each for each in _manifest()["default_events"] if each not in _OF_CHECKS],
            "config": {"url": url, "content_type": "json", "secret": secret},
        }
        hooks = self._api.pages("/hooks")
        if old := [each["id"] for each in hooks if text_at(each, "config", "url") == url]:
            self._api.call("PATCH", f"/hooks/{old[0]}", hook)
        else:
            self._api.call("POST", "/hooks", hook)

    def require(self, branch: str, app_id: int | None) -> None:
        """With the App's id, a status that someone else sets under the same name does not count."""
        if not Protection(self._api, branch).is_on_the_plan:
            raise CiBotError(f"{NOT_ON_THIS_PLAN} To go on without, give --no-require.")
        name = self._settings.status_name
        check = {"context": name, **({"integration_id": app_id} if app_id else {})}
        parameters = {
            "required_status_checks": [check],
            "strict_required_status_checks_policy": True,
        }
        ruleset = {
            "name": f"{name} on {branch}",
            "target": "branch",
            "enforcement": "active",
            "conditions": {"ref_name": {"include": [f"refs/heads/{branch}"], "exclude": []}},
            "rules": [{"type": "required_status_checks", "parameters": parameters}],
        }
        self._api.call("POST", "/rulesets", ruleset)
