"""Fetches the fleet that a tenant's repository is reviewed against."""

import threading

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import HostFleet
from ci_bot.core.git.mirror import FetchFailed, Mirror
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.text import code
from ci_bot.forges.errors import Refused
from ci_bot.forges.protocol import Forge


class FleetUnreadable(CiBotError):
    pass


class FleetCopy:
    """Each branch is fetched once, so that all of a job sees the same commit."""

    def __init__(self, forge: Forge, path: str, branch: str) -> None:
        try:
            default, self.mirror = forge.home().default_branch, Mirror(forge.remote)
        except Refused as refusal:
            raise FleetUnreadable(
                f"The bot cannot read the fleet {code(path)} ({refusal.status}). Give it read "
                "access, or correct `fleets` in `app.yaml`."
            ) from None
        self.tip = self.mirror.fetch(branch or default)
        self._tips = {branch or default: self.tip}
        self._lock = threading.Lock()

    def within(self, repository: Repository, tenant_urls: tuple[str, ...]) -> HostFleet:
        def on_branch(branch: str) -> Tree | None:
            with self._lock:
                tip = self._tip_of(branch)
                return repository.tree(tip) if tip else None

        repository.borrow(self.mirror.path)
        repository.blobs.verify_trees(self.tip)
        return HostFleet(repository.tree(self.tip), tenant_urls, on_branch)

    def _tip_of(self, branch: str) -> str:
        if branch not in self._tips:
            try:
                self._tips[branch] = self.mirror.fetch(branch)
            except FetchFailed as failure:
                if "couldn't find remote ref" not in str(failure):
                    raise
                self._tips[branch] = ""
        return self._tips[branch]
