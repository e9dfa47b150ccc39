"""Reading the messages that ci_bot.model.text builds."""

from ci_bot.core.text import printable


def spans(message: str) -> list[tuple[str, bool]]:
    """The runs of a message, each with whether it is code. A lone backtick is text."""
    runs = printable(message).split("`")
    if len(runs) % 2 == 0:
        runs[-2:] = ["`".join(runs[-2:])]
    return [(run, index % 2 == 1) for index, run in enumerate(runs) if run]


def unmarked(message: str) -> str:
    return "".join(run for run, _ in spans(message))


def clipped(message: str, length: int) -> str:
    """At most `length` characters and an ellipsis, with any open code closed."""
    if len(message) <= length:
        return message
    start = message[:length]
    return start + ("…`" if start.count("`") % 2 else "…")


def visible(line: str) -> str:
    """A line of a file with its control characters spelt out, apart from tabs."""
    return "\t".join(map(printable, line.split("\t")))
