import random

import pytest

from ci_bot.core.line_matching import LineMatcher


@pytest.mark.parametrize("different_lines", [1, 5, 200, 10**9])
def test_long_texts_get_a_diff_that_is_right_and_short(different_lines):
    chance = random.Random(different_lines)
    old = [f"line {chance.randrange(different_lines)}" for _ in range(5000)]
    new = list(old)
    for number in range(100):
        start = chance.randrange(len(new))
        new[start : start + chance.randrange(3)] = [f"new {number}"] * chance.randrange(3)

    steps = LineMatcher(old, new).get_opcodes()

    rebuilt = [old[a1:a2] if tag == "equal" else new[b1:b2] for tag, a1, a2, b1, b2 in steps]
    assert [line for part in rebuilt for line in part] == new
    shown = sum(a2 - a1 + b2 - b1 for tag, a1, a2, b1, b2 in steps if tag != "equal")
    assert shown <= 400


def test_a_block_that_moves_leaves_the_rest_in_place():
    old = [f"line {number}" for number in range(3000)]
    blocks = LineMatcher(old, old[10:] + old[:10]).get_matching_blocks()
    assert blocks == [(10, 0, 2990), (3000, 3000, 0)]
