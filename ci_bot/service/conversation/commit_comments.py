"""The comment on a commit that broke a branch, kept true to what the branch has now."""

import logging
from dataclasses import dataclass, replace

from ci_bot.core.findings import Location
from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.forges.errors import Refused
from ci_bot.report import markdown
from ci_bot.service.conversation import markers
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.markers import Marked

log = logging.getLogger(__name__)

_LONGEST_TITLE = 200


@dataclass(frozen=True)
class CommitComment:
    desk: Desk
    branch: str
    commit: str

    def show(self, report: Report) -> str:
        """Returns the comment's address, or nothing if it was refused."""
        forge, findings = self.desk.forge, map(markdown.finding, report.findings)
        content = markers.digest(*findings)
        body = self._mark(self._text(report), digest=content)
        try:
            if not (existing := self._existing()):
                title = f"{self.commit[:7]} breaks {self.branch}"[:_LONGEST_TITLE]
                return forge.add_commit_comment(self.commit, title, body).url
            if existing.fields.get("digest") != content:
                forge.edit_commit_comment(self.commit, existing.comment, body, is_open=True)
            return existing.comment.url
        except Refused as refusal:
            log.warning("The comment on %s was refused. %s", self.commit[:7], refusal)
            return ""

    def retire(self, tip: str) -> None:
        try:
            if (existing := self._existing()) and "retired" not in existing.fields:
                lead = f"**No longer reported** as of {code(tip[:7])}."
                body = self._mark(f"{lead}\n\n{existing.text}", retired=tip[:7])
                self.desk.forge.edit_commit_comment(
                    self.commit, existing.comment, body, is_open=False
                )
        except Refused as refusal:
            log.warning("The comment on %s was not retired. %s", self.commit[:7], refusal)

    def _text(self, report: Report) -> str:
        forge, revisions = self.desk.forge, report.revisions

        def link(at: Location) -> str:
            shown = revisions.base if at.side == "base" else revisions.head
            return forge.line_url(self.desk.home.url, shown, at.file, at.line)

        commit, branch = code(self.commit[:12]), code(self.branch)
        note = f"Commit {commit} is on {branch} already, where Flux takes it."
        if revisions.head != self.commit:
            note += f" This is what still fails at {code(revisions.head[:7])}."
            report = replace(report, changes=(), versions=())  # other commits made those too
        limit = forge.comment_limit - markers.ROOM
        return markdown.render(report, limit=limit, link=link, notes=[note])

    def _mark(self, text: str, **fields: str) -> str:
        name, place = self.desk.settings.status_name, {"commit": self.commit, "branch": self.branch}
        return markers.mark("commit", text, name=name, **place, **fields)

    def _existing(self) -> Marked | None:
        forge, name = self.desk.forge, self.desk.settings.status_name
        own = markers.find(forge.commit_comments(self.commit), "commit", name, forge.me)
        wanted = {"commit": self.commit, "branch": self.branch}.items()
        return next((each for each in own if each.fields.items() >= wanted), None)
