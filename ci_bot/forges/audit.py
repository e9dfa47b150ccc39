"""The lines of `ci-bot doctor`, and the checks of a repository's set-up that forges share."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ci_bot.core.config.service import Settings
from ci_bot.core.config.service_loader import forge_setting
from ci_bot.forges.errors import tolerating

Level = Literal["ok", "unknown", "warning", "problem"]


class Diagnosis(NamedTuple):
    level: Level
    subject: str
    message: str
    remedy: str = ""


def judged(
    is_well: object, subject: str, well: str, ill: str, remedy: str, level: Level = "problem"
) -> Diagnosis:
    return Diagnosis("ok", subject, well) if is_well else Diagnosis(level, subject, ill, remedy)


class Hook(NamedTuple):
    url: str
    events: Collection[str]
    is_active: bool = True


@dataclass(frozen=True)
class Audit:
    settings: Settings
    # The name of the instance.
    forge: str
    repository: str
    branch: str
    # A webhook with the right secret has come from the repository.
    was_heard: bool

    def webhook(self, listed: Callable[[], Iterable[Hook]], events: Collection[str]) -> Diagnosis:
        """`listed` is refused unless the bot administers the repository."""
        own = self.settings.forge(self.forge)
        if own.poll_seconds and not own.can_verify:
            return Diagnosis("ok", "webhook", "None is needed, since the bot polls.")
        path = f"/webhooks/{self.forge}"
        url = (self.settings.public_url or "https://BOT") + path
        add = f"Add a webhook for {url} with the bot's secret, for: {', '.join(events)}."
        hooks = None
        with tolerating(403, 404):
            hooks = [hook for hook in listed() if hook.url.rstrip("/").endswith(path)]
        if not hooks:  # it may be set on the group or organisation
            heard = "Webhooks have arrived. Their settings cannot be read here."
            if hooks is None:
                unseen = "The bot may not list webhooks, and none has arrived yet."
                return judged(self.was_heard, "webhook", heard, unseen, add, "warning")
            return judged(self.was_heard, "webhook", heard, "None points at the bot.", add)
        if not (active := [hook for hook in hooks if hook.is_active]):
            remedy = "Turn it on, and send a test event."
            return Diagnosis("problem", "webhook", "It is turned off.", remedy)
        if lacking := [e for e in events if not any(e in hook.events for hook in active)]:
            remedy = f"Choose these too: {', '.join(lacking)}."
            return Diagnosis("problem", "webhook", "It leaves out events.", remedy)
        return judged(
            self.was_heard,
            "webhook",
            "It sends every event that is needed, and has reached the bot.",
            "It sends every event that is needed, but none is known to have arrived.",
            "Push a commit. If this stays, its delivery log shows a wrong address or secret.",
            "warning",
        )

    def blocking(self, is_required: object, remedy: str) -> Diagnosis:
        name, branch = self.settings.status_name, self.branch
        if self.settings.forge(self.forge).is_advisory(self.repository):
            lift = f"To have it block, take it out of {forge_setting(self.forge, 'advisory')}."
            return Diagnosis("warning", "blocking", "Advisory mode: the status never fails.", lift)
        well, ill = (
            f"A failed `{name}` {v} merges into {branch}." for v in ("blocks", "does not block")
        )
        return judged(is_required, "blocking", well, ill, remedy)

    def merging_together(self, is_prevented: object, remedy: str) -> Diagnosis:
        return judged(
            is_prevented,
            "merging",
            f"A change is checked with the newest {self.branch} before it can be merged.",
            "Two changes that break only together can both be merged before the bot has "
            "checked the second again.",
            remedy,
            "warning",
        )

    def retargeting(self, is_prevented: object, remedy: str) -> Diagnosis:
        return judged(
            is_prevented,
            "retargeting",
            f"A pass for another branch lets nothing into {self.branch}.",
            f"A change that passed for another branch can be retargeted to {self.branch} and "
            "merged before the bot has seen that, or while it is down.",
            remedy,
            "warning",
        )
