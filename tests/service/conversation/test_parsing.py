import pytest

from ci_bot.service.conversation.command_syntax import Call, parse, subject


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


@pytest.mark.parametrize(
    ("words", "clusters", "but"),
    [
        ("", [], []),
        (" on `dev`", ["dev"], []),
        (" on dev and staging", ["dev", "staging"], []),
        (" on `dev`, `eu/prod` and `staging`.", ["dev", "eu/prod", "staging"], []),
        (" on cluster `main`", ["main"], []),
        (" on `hub` → `east/kubeconfig`", ["hub"], []),
        (" on all 3 reviewed clusters", ["*"], []),
        (" on all clusters but `dev` and `test`", ["*"], ["dev", "test"]),
        (" on 7 clusters (`a`, `b`, `c` and 4 more)", ["*"], []),
    ],
)
def test_clusters_may_be_named_as_the_summary_names_them(words, clusters, but):
    about = subject(Call("diff", f"`Deployment shop/web`{words}").arguments)
    assert list(map(list, about)) == [["Deployment", "shop/web"], clusters, but]
