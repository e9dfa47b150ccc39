"""Holds reviews that take shortcuts against one that builds, renders and checks everything."""

import re
import shutil
from dataclasses import replace

from ci_bot.core.folders import cache_folder
from ci_bot.review.pipeline import review
from tests.support.reviews import QUICK, changes, loud


def forget_summaries():
    """Only in a cache that no other process uses."""
    for folder in (cache_folder() / "entries").glob("summaries-*"):
        shutil.rmtree(folder)


def told(report):
    """Without shortcuts, old findings and notices about untouched objects come on top."""
    findings = {
        f"{e.severity} {e.rule} {e.holds} {e.clusters} {e.location} {e.message}"
        for e in loud(report)
    }
    return findings | changes(report)


def agreed(comparison, options=QUICK):
    """The report, which is the same whatever the summaries hold, and without any shortcut."""
    after_other_reviews = review(comparison, options)
    forget_summaries()
    cold, warm = review(comparison, options), review(comparison, options)
    in_full = told(review(comparison, replace(options, shortcuts=False)))
    for name, report in {"cold": cold, "warm": warm, "used": after_other_reviews}.items():
        quick = told(report)
        assert quick == in_full, f"{name} adds {quick - in_full}, and misses {in_full - quick}"
    assert cold.findings == warm.findings == after_other_reviews.findings
    return cold


def judged(report):
    """What no name bears on."""
    return sorted((each.rule, each.severity, each.holds) for each in loud(report))


def respelt(files, words):
    """With each regular expression of `words` replaced, in paths too."""

    def replaced(text):
        for old, new in words.items():
            text = re.sub(old, new, text)
        return text

    return {replaced(path): text and replaced(text) for path, text in files.items()}
