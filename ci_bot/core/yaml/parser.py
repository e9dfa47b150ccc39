"""The parser underneath: libyaml, of which Go's is a port, so that the two fail alike."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import yaml

# Both are far above what real manifests need, and far below what exhausts a worker.
MOST_DEPTH = 200
MOST_ALIASED_NODES = 1_000_000


class YamlError(Exception):
    def __init__(self, problem: str, line: int, context: str = "", context_line: int = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line
        # What was being read, and where that began: "while scanning a quoted scalar".
        self.context = context
        self.context_line = context_line or line


class YamlOverLimit(YamlError):
    """The text may well be valid."""


def too_deep(event: Any) -> YamlOverLimit:
    return YamlOverLimit(f"nested more than {MOST_DEPTH} levels deep", event.start_mark.line + 1)


def too_many_values(event: Any) -> YamlOverLimit:
    problem = f"aliases expand to more than {MOST_ALIASED_NODES:,} values"
    return YamlOverLimit(problem, event.start_mark.line + 1)


def error_at(event: Any, problem: str) -> YamlError:
    return YamlError(problem, event.start_mark.line + 1)


@contextmanager
def parsing(text: str | bytes) -> Iterator[Any]:
    """A source of events, whose failures become `YamlError`."""
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    try:
        parser = yaml.CBaseLoader(content)
        parser.get_event()  # the start of the stream
        yield parser
    except yaml.MarkedYAMLError as error:
        # The parser adds a last line end, and takes a lone CR for one too.
        last = content.count(b"\n") + 1
        line = min(error.problem_mark.line + 1, last) if error.problem_mark else 1
        began = min(error.context_mark.line + 1, last) if error.context_mark else 0
        raise YamlError(error.problem or "invalid YAML", line, error.context or "", began) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(error.reason, content[: error.position].count(b"\n") + 1) from None


class Damage(NamedTuple):
    line: int
    problem: str
    remedy: str


_CONFLICT_MARKER = re.compile(r"(<{7}|>{7}) ")
_ODD_SPACE = "[\u00a0\u2002-\u200b\u202f\u3000]"
# Each with the number of lines by which it may come before the parser's complaint.
_SIGNS = (
    (r" *\t", 0, "found a tab character in the indentation", "Indent with spaces."),
    (r"```", 0, "it holds a Markdown code fence", "Remove the lines with the fences."),
    (
        rf" *(?:- +)?(?:-|[\w./-]+:)?{_ODD_SPACE}",
        1,
        "found a no-break space or the like, as in text from a web page",
        "Type the spaces of this line again.",
    ),
)


def explained(content: bytes, error: YamlError) -> Damage:
    found = damage_in(content.decode("utf-8-sig", errors="replace"), error, error.line)
    return found or Damage(error.line, error.problem, "Correct it.")


def damage_in(text: str, error: YamlError, line: int) -> Damage | None:
    """The likely cause of an error that is blamed on `line`."""
    lines = text.split("\n")
    for number, written in enumerate(lines, start=1):
        if _CONFLICT_MARKER.match(written):
            return Damage(number, "it holds the markers of a merge conflict", "Finish the merge.")
    line = min(line, len(lines))
    if re.search("UTF-8|Unicode", error.problem) and not error.context:
        return Damage(line, "it holds a character that is not UTF-8", "Save it as UTF-8.")
    for sign, reach, problem, remedy in _SIGNS:
        for number in range(max(line - reach, 1), line + 1):
            if re.match(sign, lines[number - 1]):
                return Damage(number, problem, remedy)
    return None
