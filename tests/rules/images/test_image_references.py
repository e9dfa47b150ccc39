import pytest

from ci_bot.core.findings import Severity
from ci_bot.core.images import Image, InvalidImage
from tests.support.charts import own_chart, release
from tests.support.hosts import chart_files
from tests.support.objects import running
from tests.support.reviews import fleet, loud, only, reviewed

DIGEST = "sha256:" + "a" * 64
CHART = chart_files(templates={"web.yaml": running("r.example/web:{{ .Values.tag }}")})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("nginx", ("docker.io", "library/nginx", "", "")),
        ("index.docker.io/a/b:1", ("docker.io", "a/b", "1", "")),
        ("localhost/a", ("localhost", "a", "", "")),
        (
            f"R.example:5000/a__b/c--d:_V.1@{DIGEST}",
            ("R.example:5000", "a__b/c--d", "_V.1", DIGEST),
        ),
        ("[::1]:5000/a", ("[::1]:5000", "a", "", "")),
    ],
)
def test_a_reference_is_taken_apart(text, parts):
    assert Image.parse(text) == parts


@pytest.mark.parametrize(
    "text",
    ["a:1+b", "a:", ":1", "a:1:2", "a:-1", "a/B", "/a", "a//b", "https://r.io/a", "a@sha256:1"],
)
def test_what_the_kubelet_refuses(text):
    with pytest.raises(InvalidImage):
        Image.parse(text)


@pytest.mark.parametrize(("wait", "severity"), [(True, Severity.ERROR), (False, Severity.WARNING)])
def test_an_invalid_image_is_one_finding_and_blocks_if_flux_waits(wait, severity):
    base = fleet(wait=wait) | {"apps/a.yaml": running("web:1", "a")}
    change = {f"apps/{name}.yaml": running("web:1+b", name) for name in "ab"}
    assert only(reviewed(base, change), "invalid-image").severity is severity
    assert loud(reviewed(base | change, {"apps/a.yaml": running("web:1+b", "a", tty=True)})) == []


def with_tag(written):
    return {"apps/web.yaml": release(values={"tag": "TAG"}).replace("TAG", written)}


@pytest.mark.parametrize(
    ("written", "rule"),
    [("1.0", "image-tag-retyped"), ("0123", "image-tag-retyped"), ("12000000", "invalid-image")],
)
def test_a_tag_that_is_read_as_a_number_is_quoted(written, rule):
    found = only(reviewed(own_chart(CHART) | with_tag("v1"), with_tag(written)), rule)
    assert f'"{written}"' in str(found.fix)


@pytest.mark.parametrize("written", ["1.21", "17", '"1.20"', "1.2 # not: 1.20"])
def test_a_number_that_comes_through_is_in_order(written):
    assert loud(reviewed(own_chart(CHART) | with_tag("v1"), with_tag(written))) == []


def test_a_tag_from_a_variable_loses_its_quotes():
    base = own_chart(CHART) | fleet(postBuild={"substitute": {"V": "1.20"}}) | with_tag("v1")
    assert "`V`" in only(reviewed(base, with_tag('"${V}"')), "image-tag-retyped").hint


def test_a_tag_that_is_read_as_a_date():
    report = reviewed(own_chart(CHART) | with_tag("v1"), with_tag("2024-01-01"))
    assert "read as a date" in only(report, "invalid-image").hint
