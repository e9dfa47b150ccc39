"""The stand-in GitHub refuses what GitHub's description does. Such a refusal fails any test."""

import pytest
import requests

from tests.support.data import outside_data
from tests.support.forges import openapi
from tests.support.forges.github import GitHub

RUN = {"name": "a", "head_sha": "b"}


@pytest.mark.parametrize(
    ("verb", "path", "body", "why"),
    [
        ("DELETE", "/pulls/1", None, "no such operation"),
        ("GET", "/pulls/one", None, "pull_number"),
        ("GET", "/pulls?state=opened", None, "state"),
        ("GET", "/pulls?perpage=1", None, "no parameter perpage"),
        ("POST", "/issues/1/comments", {}, "body"),
        ("POST", "/statuses/abc", {"state": "failed"}, "failed"),
        ("POST", "/check-runs", RUN | {"output": {"title": "c"}}, "summary"),
        ("POST", "/pulls/1/reviews", {"comments": [{"path": "a", "body": "b", "row": 1}]}, "row"),
    ],
)
def test_a_request_outside_the_description_is_refused(tmp_path, verb, path, body, why):
    outside_data(openapi.VARIABLE)
    with GitHub(tmp_path, as_app=False) as forge:
        answer = requests.request(verb, f"{forge.url}/api/v3/repos/a/b{path}", json=body)

    assert (answer.status_code, why in openapi.refusals.pop()) == (422, True), answer.text
