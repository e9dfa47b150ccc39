"""Commands that change the status. They queue a review, which does the writing."""

import re

from ci_bot.core.text import code
from ci_bot.forges.events import Kind
from ci_bot.report import markup
from ci_bot.service.conversation.commands.inquiry import Declined, Inquiry
from ci_bot.service.store.records import Override

_LONGEST_REASON = 400
_COMMIT = re.compile("[0-9a-f]{7,64}")


def recheck(inquiry: Inquiry) -> str:
    desk, request, record = inquiry.desk, inquiry.request, inquiry.record
    commit = code(request.head[:7])
    if (refusal := desk.refusal(request, record)) and not refusal.can_override:
        named = filter(_COMMIT.fullmatch, inquiry.call.arguments)
        if not (record and inquiry.saw(record) and all(map(request.head.startswith, named))):
            _queue(inquiry, Kind.LOOK)
            raise Declined(
                f"The fork is at {commit}, which may not be the commit that you mean. Read it, "
                f"then comment {inquiry.spelled('recheck')} again."
            )
        record.trusted = True
        desk.records.put(request.number, record)
    _queue(inquiry, Kind.RERUN)
    return markup.text(f"Checking {commit} again. The status will show the result.")


def override(inquiry: Inquiry) -> str:
    desk, request, record = inquiry.desk, inquiry.request, inquiry.record
    commit = code(request.head[:7])
    if not inquiry.call.rest:
        raise Declined(f"An override needs a reason: {inquiry.spelled('override REASON')}.")
    if inquiry.user.id == request.author.id and not desk.settings.commands.author_may_override:
        raise Declined("Authors may not override their own changes here. Ask another maintainer.")
    if not (record and record.settles(request) and inquiry.saw(record)):
        _queue(inquiry, Kind.LOOK)
        raise Declined(
            f"The result for {commit} was not in when you commented. Read it, then comment again."
        )
    if not record.errors:
        raise Declined(f"No error is reported for {commit}, so there is nothing to override.")
    reason = inquiry.call.rest[:_LONGEST_REASON]
    record.override = Override(user=inquiry.user.name, reason=reason, errors=record.errors)
    desk.records.put(request.number, record)
    _queue(inquiry, Kind.RERUN)
    return markup.text(f"Overridden for {commit}. A new commit or a new error ends the override.")


def _queue(inquiry: Inquiry, kind: Kind) -> None:
    inquiry.desk.tasks.add(inquiry.desk.task.then(kind, number=inquiry.request.number))
