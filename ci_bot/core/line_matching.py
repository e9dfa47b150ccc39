"""Which lines two texts share, in a time that grows with their length and no faster."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

# In lines of both texts. Up to here difflib is quick enough, and it aligns them best.
_SHORT = 2000
_WINDOW = 60


class LineMatcher(SequenceMatcher[str]):
    """Long texts are cut at the lines that each has once, as `git diff --patience` does."""

    def __init__(self, old: list[str], new: list[str], *, autojunk: bool = False) -> None:
        self._old, self._new, self._is_short = old, new, len(old) + len(new) <= _SHORT
        # difflib indexes the second text at once.
        super().__init__(None, old, new if self._is_short else [], autojunk)

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        if self._is_short:
            return super().get_matching_blocks()
        blocks: list[Match] = []
        for a, b in _shared(old, new):
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (a, b):
                blocks[-1] = Match(last.a, last.b, last.size + 1)
            else:
                blocks.append(Match(a, b, 1))
        return [*blocks, Match(len(old), len(new), 0)]


def _shared(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """A line that only one text has can match nothing, so it is set aside first."""
    common = set(old).intersection(new)
    in_old, in_new = ([n for n, line in enumerate(text) if line in common] for text in (old, new))
    for a, b in _between_anchors([old[n] for n in in_old], [new[n] for n in in_new]):
        yield in_old[a], in_new[b]


def _between_anchors(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    a = b = 0
    for anchor_a, anchor_b in _anchors(old, new):
        yield from ((a + i, b + j) for i, j in _by_windows(old[a:anchor_a], new[b:anchor_b]))
        yield anchor_a, anchor_b
        a, b = anchor_a + 1, anchor_b + 1
    yield from ((a + i, b + j) for i, j in _by_windows(old[a:], new[b:]))


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Of the lines that each text has once, the most that are in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: b for b, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[int] = []  # for each length of a run, the lowest place at which one ends
    lengths = []
    for a, line in enumerate(old):
        if line in places:
            length = bisect_left(ends, places[line])
            ends[length : length + 1] = [places[line]]
            lengths.append((a, length))
    run: list[tuple[int, int]] = []
    for a, length in reversed(lengths):
        if length == len(ends) - len(run) - 1:
            run.append((a, places[old[a]]))
    return run[::-1]


def _by_windows(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    a = b = 0
    while a < len(old) and b < len(new):
        if old[a] == new[b]:
            yield a, b
            a, b = a + 1, b + 1
            continue
        window = SequenceMatcher(None, old[a : a + _WINDOW], new[b : b + _WINDOW])
        if blocks := window.get_matching_blocks()[:-1]:
            # Those near the window's end may fit only because it ends there.
            sure = [each for each in blocks if max(each.a, each.b) < _WINDOW // 2] or blocks[:1]
            for i, j, size in sure:
                yield from ((a + i + step, b + j + step) for step in range(size))
            a, b = a + i + size, b + j + size
        else:
            # What one text has more of is likely to be here.
            surplus = (len(old) - a) - (len(new) - b)
            a, b = a + _WINDOW // 2 * (surplus >= 0), b + _WINDOW // 2 * (surplus <= 0)
