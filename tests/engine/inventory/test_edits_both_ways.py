"""No answer to an edit depends on a shortcut or a spelling. TEST_THOROUGH=1 tries more edits."""

import random
from dataclasses import replace

import pytest

from ci_bot.review.pipeline import review
from conformance.edits import edited
from tests.support.both_ways import agreed, judged, respelt
from tests.support.data import THOROUGH
from tests.support.kubernetes import shared_server
from tests.support.reviews import QUICK, comparison
from tests.support.woven_fleet import EDITS, FILES, RENAMED, THROUGH_VARIABLES


def one_answer(change, *spellings):
    options = replace(QUICK, apiserver=shared_server())
    report = agreed(comparison(FILES, change), options)
    for words in spellings:
        other = review(comparison(respelt(FILES, words), respelt(change, words)), options)
        assert judged(other) == judged(report), words
    return report


@pytest.mark.parametrize("name", EDITS if THOROUGH else random.Random(1).sample(list(EDITS), 3))
def test_an_edit_that_cuts_a_thread(name):
    change, ending = EDITS[name]

    report = one_answer(change, RENAMED, THROUGH_VARIABLES)

    assert ("fail" if report.has_errors else "hold" if report.holding else "pass") == ending


@pytest.mark.parametrize("seed", range(40 if THOROUGH else 3))
def test_a_seeded_edit(seed):
    files, what = edited(FILES, random.Random(seed), {})
    print(what)

    # The root substitutes nothing, so a variable would mean something else there.
    spellings = [RENAMED] if " in clusters/" in what else [RENAMED, THROUGH_VARIABLES]

    one_answer(dict.fromkeys(FILES) | files, *spellings)
