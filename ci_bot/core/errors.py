"""The one kind of failure that is shown without a traceback."""


class CiBotError(Exception):
    """The bot could not do its work. The message names the cause, the place and the remedy."""


class OverLimit(CiBotError):
    """A repository asks for more than the bot gives. docs/security.md lists the limits."""


class Transient(CiBotError):
    """A passing fault, which says nothing about the change. Another attempt may succeed."""
