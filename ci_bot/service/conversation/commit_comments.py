"""Tells of a commit that broke a branch."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.forges.errors import Refused
from ci_bot.forges.protocol import Comment, MergeRequest
from ci_bot.report import markdown, markup
from ci_bot.service.conversation.comments import MARKER_ROOM, Marked, digest, find_marked, mark
from ci_bot.service.conversation.context import JobContext

log = logging.getLogger(__name__)

_LONGEST_TITLE = 200
# For the link to a merge request.
_LINK_ROOM = 2000


@dataclass(frozen=True)
class CommitComment:
    """The comment on a commit that broke a branch, kept true to what the branch has now.

    Where the bot may not comment on commits, it goes on the merge request that brought the commit.
    """

    job: JobContext
    branch: str
    commit: str

    def show(self, report: Report) -> str:
        """Returns the comment's address, or nothing if it was refused."""
        content = digest(*map(markdown.finding, report.findings))
        body = self._mark(self._text(report), digest=content)
        try:
            if not (existing := self._existing()):
                return self._add(body).url
            if existing.fields.get("digest") != content:
                self._edit(existing.comment, body, is_open=True)
            return existing.comment.url
        except Refused as refusal:
            log.warning("The comment on %s was refused. %s", self.commit[:7], refusal)
            return ""

    def retire(self, tip: str) -> None:
        try:
            if (existing := self._existing()) and "retired" not in existing.fields:
                lead = f"**No longer reported** as of {code(tip[:7])}."
                body = self._mark(f"{lead}\n\n{existing.text}", retired=tip[:7])
                self._edit(existing.comment, body, is_open=False)
        except Refused as refusal:
            log.warning("The comment on %s was not retired. %s", self.commit[:7], refusal)

    @cached_property
    def _request(self) -> MergeRequest | None:
        return self.job.forge.merged_request(self.commit, self.branch)

    @cached_property
    def _on_the_request(self) -> list[Comment]:
        if self.job.forge.comments_on_commits or not self._request:
            return []
        return self.job.forge.comments(self._request)

    def _add(self, body: str) -> Comment:
        forge, request = self.job.forge, self._request
        if request and not forge.comments_on_commits:
            return forge.add_comment(request, body)
        source = f" ({forge.request_form[0]}{request.number})" if request else ""
        title = f"{self.commit[:7]}{source} breaks {self.branch}"[:_LONGEST_TITLE]
        return forge.add_commit_comment(self.commit, title, body)

    def _edit(self, comment: Comment, body: str, is_open: bool) -> None:
        if self._request and comment in self._on_the_request:
            self.job.forge.edit(self._request, comment, body)
        else:
            self.job.forge.edit_commit_comment(self.commit, comment, body, is_open)

    def _text(self, report: Report) -> str:
        forge, revisions = self.job.forge, report.revisions

        def link(at: Location) -> str:
            shown = revisions.base if at.side == "base" else revisions.head
            return forge.line_url(self.job.home.url, shown, at.file, at.line)

        commit, branch = code(self.commit[:12]), code(self.branch)
        note = f"Commit {commit} is on {branch} already, where Flux takes it."
        if revisions.head != self.commit:
            note += f" This is what still fails at {code(revisions.head[:7])}."
            report = replace(report, changes=(), versions=())  # other commits made those too
        notes, source = [note], ""
        if request := self._request:
            origin = self.job.conversation(request).origin(self.job.task.event.repository)
            merged = markup.link(origin.request, origin.request_url)
            source = f"Merging {merged} broke {markup.text(branch)}.\n\n"
            if override := self.job.records.last_override(request.number):
                who, why = code(override.user), code(override.reason)
                notes.append(f"Its merge request was overridden by {who}: {why}")
        limit = forge.comment_limit - MARKER_ROOM - _LINK_ROOM
        return source + markdown.render(report, limit=limit, link=link, notes=notes)

    def _mark(self, text: str, **fields: str) -> str:
        name, place = self.job.settings.status_name, {"commit": self.commit, "branch": self.branch}
        return mark("commit", text, name=name, **place, **fields)

    def _existing(self) -> Marked | None:
        forge, name = self.job.forge, self.job.settings.status_name
        comments = [*self._on_the_request, *forge.commit_comments(self.commit)]
        own = find_marked(comments, "commit", name, forge.me)
        wanted = {"commit": self.commit, "branch": self.branch}.items()
        return next((each for each in own if each.fields.items() >= wanted), None)
