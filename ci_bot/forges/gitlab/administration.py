"""Sets a project up on GitLab."""

from ci_bot.core.config.service import Settings
from ci_bot.core.objects import Json
from ci_bot.forges.gitlab.client import GitLab

_EVENTS = ("merge_requests_events", "note_events", "push_events", "pipeline_events")


class GitLabAdministration:
    side_effects = (
        'This turns on "Pipelines must succeed", so on every branch your other jobs block too.'
    )

    def __init__(self, settings: Settings, repository: str) -> None:
        self._settings, self._forge = settings.gitlab, GitLab(settings, repository)

    def set_webhook(self, url: str) -> None:
        proofs = {
            "token": self._settings.webhook_secret,
            "signing_token": self._settings.signing_token,
        }
        hook: Json = {"url": url, **dict.fromkeys(_EVENTS, True)}
        hook |= {name: proof.get_secret_value() for name, proof in proofs.items() if proof}
        if old := [each["id"] for each in self._forge.pages("/hooks") if each["url"] == url]:
            self._forge.call("put", f"/hooks/{old[0]}", hook)
        else:
            self._forge.call("post", "/hooks", hook)

    def require(self, branch: str, app_id: int | None) -> None:
        self._forge.call("put", "", {"only_allow_merge_if_pipeline_succeeds": True})
