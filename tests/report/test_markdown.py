import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from ci_bot.core.findings import Location
from ci_bot.core.report import UnaffectedCluster
from ci_bot.report import markdown
from tests.report import samples
from tests.report.reading import Rendered
from tests.report.samples import IMAGE, NEW_HASH, WRONG_TYPE, link, report_of

GITHUB_LIMIT = 65_000
LONG = replace(IMAGE, diff="@@ -0,0 +1,900 @@\n" + "".join(f"+  k{n}: é\n" for n in range(900)))


def many_errors(number):
    places = (Location(f"apps/{n}.yaml", 8) for n in range(number))
    return report_of([replace(WRONG_TYPE, location=place) for place in places])


@pytest.mark.parametrize("name", ["clean", "errors", "huge"])
def test_golden_comment(name):
    """After a deliberate change, UPDATE_GOLDEN=1 rewrites the files."""
    report = getattr(samples, name)()
    comment = markdown.render(report, limit=GITHUB_LIMIT, link=link, command="/ci-bot")
    golden = Path(__file__).parent / "golden" / f"{name}.md"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(comment, encoding="utf-8")
    assert comment == golden.read_text(encoding="utf-8")
    assert len(comment.encode()) <= GITHUB_LIMIT


@pytest.mark.parametrize("limit", [0, 1, 7, 60, 200, *range(500, 5000, 350), 12_000])
def test_the_limit_is_always_met_and_every_fold_is_closed(limit):
    report = replace(samples.errors(), changes=(*samples.errors().changes, LONG))
    for comment in (
        markdown.render(report, limit=limit, link=link, command="/ci-bot", notes=["né" * 50]),
        markdown.changes(report.changes, limit=limit),
    ):
        assert len(comment.encode()) <= limit
        structure = Rendered(comment).structure
        for tag in ("details", "blockquote"):
            assert structure.count(tag) == structure.count(f"/{tag}")


def test_diffs_are_trimmed_then_named_then_counted_before_an_error_is_touched():
    changes = [replace(LONG, object=f"ConfigMap/shop/c{n}") for n in range(20)]
    report = report_of([WRONG_TYPE], changes)
    trimmed, named, counted = (markdown.render(report, limit=n) for n in (20_000, 2500, 1200))

    assert trimmed.count("```diff") == trimmed.count("more lines") == 20
    assert named.count("```diff") < 20
    assert named.count("ConfigMap shop/c") == 20
    assert "```diff" not in counted
    assert re.search(r"and (\d+) more changes: \1 `ConfigMap`", counted)
    assert all(WRONG_TYPE.hint in comment for comment in (trimmed, named, counted))


def test_one_enormous_line_does_not_cost_the_other_diffs():
    blob = replace(IMAGE, object="ConfigMap/shop/blob", diff="+" + "x" * 100_000)
    comment = markdown.render(report_of(changes=[blob, IMAGE]), limit=5000)
    assert "+        image: shop/web:1.5.0" in comment


def test_errors_lose_detail_before_any_is_dropped():
    comment = markdown.render(many_errors(300), limit=15_000)
    assert len(re.findall(r"apps/\d+\.yaml:8", comment)) == 300
    assert "did not fit" not in comment


def test_errors_that_cannot_fit_are_counted():
    comment = markdown.render(many_errors(3000), limit=8000)
    shown = len(re.findall(r"apps/\d+\.yaml:8", comment))
    assert shown > 100
    assert comment.count(WRONG_TYPE.hint) == 3
    assert f"{3000 - shown:,} more errors did not fit" in comment
    assert "`ci-bot check --base 9f8e7d6c9f8e --head a1b2c3d4a1b2`" in comment


def test_a_shortened_comment_links_the_full_report_if_there_is_one():
    url = "https://bot.example.com/reports/abc"
    comment = markdown.render(report_of(changes=[LONG]), limit=2000, report_url=url)
    assert f"[The full report]({url})" in comment
    assert "ci-bot check" not in comment


def test_a_comment_that_fits_is_whole():
    whole = markdown.render(report_of(changes=[LONG]))
    assert "k899" in whole
    assert "Shortened" not in whole
    assert markdown.render(report_of(changes=[LONG]), limit=len(whole.encode())) == whole


def test_no_follower_of_the_target_branch_is_the_headline():
    report = report_of(clusters=(), unaffected=(UnaffectedCluster("prod", "branch release"),))
    comment = markdown.render(report)
    assert "No cluster follows `main`" in comment.split("\n")[0]
    assert "`prod` follows branch `release`" in comment
    assert "no changes" not in comment.lower()


def test_a_conflict_and_notes_come_before_the_findings():
    report = replace(samples.errors(), revisions=replace(samples.REVISIONS, conflict=True))
    top = markdown.render(report, notes=["Overridden by `ops`."]).partition("Secret")[0]
    assert "> Overridden by `ops`." in top
    assert "> This change conflicts with `main`" in top


def test_a_new_hash_is_one_edit_but_its_removal_alone_is_still_shown():
    both = markdown.changes(NEW_HASH, limit=5000)
    assert both.count("<summary>") == 1
    assert not re.search("Adds|Deletes", both)
    assert "Deletes" in markdown.changes(NEW_HASH[1:], limit=5000)


def test_the_same_edit_is_shown_once_though_its_surroundings_differ():
    def on(cluster, *edit):
        return replace(IMAGE, clusters=(cluster,), diff=IMAGE.diff.replace(*edit))

    changes = [
        on("dev", "8080", "80"),
        on("qa", "18,7", "25,7"),
        on("staging", "1.5.0", "1.6.0"),
        on("prod/eu", "@@\n", "@@ spec.initContainers\n"),
    ]
    comment = markdown.changes(changes, limit=None)
    assert re.findall("· (.*)</summary>", comment) == [
        "<code>dev</code> and <code>qa</code>",
        "<code>staging</code>",
        "<code>prod/eu</code>",
    ]
    assert comment.count("The unchanged lines are those of `dev`.") == 1


def test_clusters_that_a_title_only_counts_are_named_under_it():
    clusters = tuple(f"edge/{number}" for number in range(20))
    report = report_of(changes=[replace(IMAGE, clusters=clusters[:9])], clusters=clusters)
    assert "`edge/7` and `edge/8`." in markdown.render(report)


def test_a_thread_has_the_cause_the_other_line_and_the_fix():
    thread = Rendered(markdown.finding(WRONG_TYPE, link))
    assert link(WRONG_TYPE.related[0]) in thread.links
    for part in ("must be a string", WRONG_TYPE.contrast, f"Fix: {WRONG_TYPE.hint}"):
        assert part in thread.text


def test_a_finding_about_nothing_in_particular_is_titled_by_its_rule():
    bare = replace(WRONG_TYPE, location=None, object=None, clusters=(), kustomizations=())
    assert markdown.finding(bare).startswith("❌ **`substitution-changes-type`**")
