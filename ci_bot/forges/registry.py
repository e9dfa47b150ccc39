"""The forges. A new one is a package, a row here, and its section in `Settings`."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ci_bot.core.config.service import ForgeName, Settings
from ci_bot.forges.audit import Audit, Diagnosis
from ci_bot.forges.events import Hooks
from ci_bot.forges.gitea import audit as gitea_audit
from ci_bot.forges.gitea import hooks as gitea_hooks
from ci_bot.forges.gitea.client import Gitea
from ci_bot.forges.github import audit as github_audit
from ci_bot.forges.github import hooks as github_hooks
from ci_bot.forges.github.client import GitHub
from ci_bot.forges.gitlab import audit as gitlab_audit
from ci_bot.forges.gitlab import hooks as gitlab_hooks
from ci_bot.forges.gitlab.client import GitLab
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.protocol import CiJob, Forge
from ci_bot.forges.pulls import workflow_job


class ForgeSupport(NamedTuple):
    client: Callable[[Settings, str, Memory], Forge]
    hooks: Hooks
    examine: Callable[[Audit], Iterator[Diagnosis]]
    # Reads the environment of the forge's own CI. None anywhere else.
    ci_job: Callable[[Mapping[str, str]], CiJob | None]


# A CI job is taken for that of the first that knows it, and Gitea's also pass for GitHub's.
FORGES: dict[ForgeName, ForgeSupport] = {
    "gitlab": ForgeSupport(GitLab, gitlab_hooks, gitlab_audit.examine, GitLab.ci_job),
    "gitea": ForgeSupport(Gitea, gitea_hooks, gitea_audit.examine, Gitea.ci_job),
    "github": ForgeSupport(GitHub, github_hooks, github_audit.examine, workflow_job),
}


def connect(settings: Settings, name: str, repository: str, memory: Memory = FORGETFUL) -> Forge:
    """To the instance of that name. Makes no request yet."""
    return FORGES[settings.forge(name).kind].client(settings.through(name), repository, memory)
