"""Every merge request ends right, whatever fails on the way. `make soak` runs 200 of them."""

import os
import time

from tests.support.bot import eventually, processes_in
from tests.support.service import (
    DROPS_SPARE,
    SPARE,
    USES_SPARE,
    bump,
    hosted,
    summaries,
    with_a_chart,
)
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED, REPAIR
from tests.support.storm import storm

REQUESTS = int(os.environ.get("SOAK_REQUESTS", "7"))
# The pushes, the status that is due, and what the one summary must say.
STORIES = [
    ([bump("9.9.9")], "failure", "9.9.9"),
    ([DROPS_SPARE], "failure", "spare"),  # once main has moved
    ([bump("1.1.0")], "success", "welcome"),
    ([BROKEN], "failure", "cache.yaml"),
    ([BROKEN, REPAIR], "success", "ConfigMap default/cache"),
    ([DOCS_ONLY], "success", None),
    ([RECOLOURED, DOCS_ONLY, BROKEN], "failure", "cache.yaml"),
]


def is_right(request, story):
    _, state, words = story
    shown, said = request.status(), [note.body for note in summaries(request)]
    assert len(said) <= 1, f"{request.forge.name} {request.number} has {len(said)} summaries"
    assert not (words == "9.9.9" and shown and shown.state == "success"), "It passed unchecked."
    if not shown or shown.state != state or "Could not" in shown.description:
        return False
    return (
        bool(said and words in said[0] and request.head[:7] in said[0])
        if words
        # An outage may have been reported, and then withdrawn.
        else ("❌" not in "".join(said))
    )


def test_every_merge_request_ends_right(tmp_path):
    started, opened, racing = time.monotonic(), [], []
    with storm(tmp_path) as weather:
        fleet = with_a_chart(weather.charts)
        projects = [hosted(each, tmp_path / f"{each.name}-work", fleet) for each in weather.forges]
        for project in projects:
            project.push(SPARE)
        eventually(lambda: all(p.path in _lists(weather) for p in projects))
        weather.begin()
        for number in range(REQUESTS):
            story = STORIES[number % len(STORIES)]
            request = projects[number % 2].open(story[0][0])
            opened.append((request, story))
            for earlier, files in racing:
                earlier.push(files)
            racing = [(request, files) for files in story[0][1:]]
            # Keep the pace of the workers, so that faults and pushes meet running jobs.
            eventually(lambda: weather.valkey.llen("rq:queue:ci-bot") < 6, seconds=300)
            weather.strike(number)
        for earlier, files in racing:
            earlier.push(files)
        weather.bring_the_charts_back()
        for project in projects:
            project.push(USES_SPARE)

        def wrong():
            return [(r.forge.name, r.number) for r, story in opened if not is_right(r, story)]

        try:
            eventually(lambda: not wrong() and weather.is_calm(), seconds=300 + 3 * REQUESTS)
        finally:
            print(f"\n{REQUESTS} merge requests in {time.monotonic() - started:.0f} s")
            print(f"{dict(weather.happened)}\nwrong: {wrong()}")

    assert wrong() == []
    assert all(len(request.threads()) <= 1 for request, _ in opened)
    assert processes_in(tmp_path) == []
    assert [path for disk in weather.disks for path in (disk / "tmp").iterdir()] == []


def _lists(weather):
    """The workers' copies of the list of repositories, by which a wiped Valkey is made up for."""
    files = (disk / "cache/repositories.json" for disk in weather.disks)
    return "".join(file.read_text() for file in files if file.exists())
