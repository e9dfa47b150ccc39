import pytest

from ci_bot.service.conversation.command_syntax import Call, parse


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("/ci-bot", Call("help", "")),
        ("  /CI-Bot   Diff  prod\tweb ", Call("diff", "prod\tweb")),
        ("Thanks!\r\n/ci-bot recheck\r\nSee you.", Call("recheck", "")),
        ("> /ci-bot help\n\n/ci-bot diff */web* <x>", Call("diff", "*/web* <x>")),
        ("/ci-bot override see [this](url) & `that`", Call("override", "see [this](url) & `that`")),
        ("/ci-bot diff\n/ci-bot recheck", Call("diff", "")),
    ],
)
def test_a_command(text, call):
    assert parse(text, "/ci-bot") == call


@pytest.mark.parametrize(
    "text",
    [
        "Run /ci-bot recheck",
        "/ci-bots recheck",
        "`/ci-bot recheck`",
        "`\n/ci-bot recheck\n`",
        "> /ci-bot recheck",
        "> They said\n/ci-bot recheck",
        ">>>\n\n/ci-bot recheck\n\n>>>",
        "    /ci-bot recheck",
        "~~~\n/ci-bot recheck\n~~~",
        "````\n```\n/ci-bot recheck\n````",
        "```\n/ci-bot recheck",
        "<!--\n/ci-bot recheck\n-->",
        "<pre>\n\n/ci-bot recheck\n</pre>",
        "- /ci-bot recheck",
    ],
)
def test_not_a_command(text):
    assert parse(text, "/ci-bot") is None


def test_arguments_may_be_pasted_from_the_summary():
    assert Call("why", "`dev` `Secret shop/login`").arguments == ["dev", "Secret", "shop/login"]
