"""Text that means something to Markdown, a forge, a browser or a terminal."""

from hypothesis import strategies as st

from ci_bot.core.findings import Finding, Fix, Location, Severity
from ci_bot.core.report import (
    Action,
    KustomizationState,
    ObjectDiff,
    Report,
    Revisions,
    UnaffectedCluster,
    VersionChange,
)
from ci_bot.core.text import code

FRAGMENTS = [
    *"`*_~|\\[]()<>!#@$%&:;\"'-+=./ \t\n\r",
    *["a", "1", "é", "🚀", "\u2028", "\u202e", "\x00", "\x1b[31m", "\udc80", "    ", "\n\n"],
    *["```", "\n```\n", "~~~", "**", "__", "---", "1. ", "- ", "> ", "# ", "\\|", "]: ", "`" * 300],
    *["@all", "#12", "!3", "GH-7", "~bug", "%v1", '%"a b"', "&4", "$x$", ":tada:", "deadbeef1"],
    *["[a](b)", "![a](b)", "https://example.com", "www.example.com", "a@example.com", "[[_TOC_]]"],
    *["<!-- ci-bot -->", "<img src=x>", "</summary>", "</details>", "</code>", "&#64;all", "&lt;"],
    *["/approve", "\n/merge\n", "\n>>>\n", "{+ a +}", "</script>", "\n::error::", "##[group]"],
]
texts = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join)


def report_with(text):
    """A report with `text` in every place that a repository can fill."""
    message = f"{code(text)} is wrong, says {code(text)}."
    place = Location(text, 3)
    findings = tuple(
        Finding(
            "some-rule",
            severity,
            message,
            message,
            place,
            related=(Location(text, 9),),
            clusters=(text,),
            kustomizations=(text,),
            object=f"{text}/{text}",
            new=new,
            unchecked=severity is Severity.NOTICE and new,
            excerpt=text,
            contrast=message,
            fix=Fix(text, 3, 3, text),
        )
        for severity in Severity
        for new in (True, False)
    )
    changes = (
        ObjectDiff(Action.REMOVED, f"{text}/a", (text,), f"-{text}", text, note=message),
        ObjectDiff(Action.ADDED, f"B/{text}", (text,), f"+{text}", text, replaces=f"B/{text}"),
        ObjectDiff(Action.CHANGED, f"C/{text}", (text,), text, text, release=text),
    )
    return Report(
        Revisions("9f8e7d6c" * 5, "a1b2c3d4" * 5, text, conflict=True),
        (text,),
        findings,
        changes,
        (UnaffectedCluster(text, f"branch {text}"),),
        (VersionChange("image", text, text, text, (text,)),),
        (KustomizationState(text, text, "failed"),),
    )
