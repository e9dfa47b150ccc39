import pytest
from hypothesis import example, given, settings

from ci_bot.core.text import code, printable
from ci_bot.report import markdown, markup
from tests.report import hostile, samples
from tests.report.reading import Rendered, assert_inert

PLACES = {
    "paragraph": (markup.plain, "{}"),
    "message": (markup.text, "{}"),
    "second line": (markup.text, "first\n{}"),
    "list": (markup.plain, "- {}"),
    "quote": (markup.text, "> {}"),
    "table": (markup.cell, "| a | b |\n| - | - |\n| {} | end |"),
    "summary": (markup.html, "<details><summary>{}</summary>\n\nend\n\n</details>"),
    "link": (lambda text: markup.link(text, f"https://example.com/{text}"), "{}"),
    "fence": (markup.fenced, "{}\n\nend"),
}


@settings(max_examples=300)
@given(hostile.texts)
@example("a]: b")
@example("1. a")
@example("<!<!---->--")
def test_text_stays_text_wherever_it_is_put(text):
    for write, place in PLACES.values():
        if not (written := write(text)):
            continue
        assert_inert(place.format(written))
        harmless = Rendered(place.format(write("word")))
        assert Rendered(place.format(written)).structure == harmless.structure


@pytest.mark.parametrize("text", ["@all", "see #12", "<!-- a -->", "/approve", r"\@all", ":tada:"])
def test_the_reader_notices_what_is_not_escaped(text):
    with pytest.raises(AssertionError):
        assert_inert(text)


@given(hostile.texts)
def test_nothing_is_lost(text):
    def letters(text):
        return "".join(text.split()).replace("\u2060", "").replace("`", "'")

    assert letters(Rendered(markup.plain(text)).text) == letters(printable(" ".join(text.split())))
    assert letters(Rendered(markup.text(code(text))).text) == letters(code(text)[1:-1])


@settings(max_examples=30)
@given(hostile.texts)
def test_a_repository_cannot_change_the_shape_of_a_comment(text):
    def comments(report):
        return [
            markdown.render(report, link=samples.link, notes=[code(report.clusters[0])]),
            markdown.finding(report.findings[0], samples.link),
            markdown.changes(report.changes, limit=None),
        ]

    report = hostile.report_with(text)
    for comment, harmless in zip(comments(report), comments(hostile.report_with("a")), strict=True):
        assert_inert(comment)
        assert Rendered(comment).structure == Rendered(harmless).structure
    for limit in (1200, 3500):
        assert_inert(markdown.render(report, limit=limit))


def test_ordinary_prose_is_left_alone():
    sentence = "It isn't UTF-8 (see `a_b`): 50% of v1.2 fail, so fix apps/web.yaml!"
    assert markup.text(sentence) == sentence


def test_active_words_become_code():
    assert markup.plain("ask @ops about #12, *now*") == "ask `@ops` about `#12`, `*now*`"


def test_a_block_keeps_its_text():
    text = "a\tb\n```\n/approve\n  c"
    assert Rendered(markup.fenced(text, "yaml")).text.rstrip() == text


def test_a_suggestion_is_kept_to_the_letter():
    text = "page: <!--\u00a0-->"
    assert markup.fenced(text, "suggestion:-0+1") == f"```suggestion:-0+1\n{text}\n```"
