"""What `ci-bot setup` changes on a forge. The service itself does none of this."""

from typing import Protocol

from ci_bot.core.config.service import Settings


class Administration(Protocol):
    """One repository, with a token that administers it."""

    # What `require` does besides requiring the status, so that the user can agree to it.
    side_effects: str

    def __init__(self, settings: Settings, repository: str) -> None: ...

    def set_webhook(self, url: str) -> None:
        """With the secret of the settings. It replaces any that has this address."""

    def require(self, branch: str, app_id: int | None) -> None:
        """Makes merges wait for the status. It keeps whatever else protects the branch."""
