"""The client libraries neither repeat a write nor sleep."""

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.forges.errors import ForgeError, RateLimited, Refused
from ci_bot.forges.registry import connect
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.service import hosted


@pytest.fixture(scope="module", params=["github", "gitlab"])
def opened(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with GitHub(folder, as_app=False) if request.param == "github" else GitLab(folder) as forge:
        yield hosted(forge, folder, {"a": "1"}).open({"a": "2"})


def client(opened, **settings):
    name = opened.forge.name
    own = {f"CI_BOT_{name}_{key}".upper(): value for key, value in settings.items()}
    return connect(load(None, opened.forge.settings | own), name, opened.project.path)


@pytest.mark.parametrize(
    ("status", "headers", "kind", "seconds"),
    [
        (502, {}, ForgeError, None),
        (409, {}, ForgeError, None),
        (403, {}, Refused, None),
        (403, {"Retry-After": "900"}, RateLimited, 900),
        (429, {"Retry-After": "900"}, RateLimited, 900),
        (429, {}, RateLimited, 60),
    ],
)
def test_a_failed_write_is_sent_once(opened, status, headers, kind, seconds):
    forge = client(opened)
    request = forge.merge_request(1)
    opened.forge.calls.clear()
    opened.forge.fail("^POST", status, headers)

    with pytest.raises(ForgeError) as error:
        forge.add_comment(request, "Text")

    assert (type(error.value), getattr(error.value, "seconds", None)) == (kind, seconds)
    assert len(opened.forge.calls) == 1


def test_an_expired_token_is_named_but_not_shown(opened):
    with pytest.raises(ForgeError, match="wrong or has expired") as error:
        client(opened, token="old-token").merge_request(1)
    assert "old-token" not in str(error.value)


def test_a_private_ca_must_be_named(tmp_path):
    with GitLab(tmp_path) as forge, pytest.raises(ForgeError, match="CERTIFICATE_VERIFY_FAILED"):
        client(hosted(forge, tmp_path, {"a": "1"}).open({"a": "2"}), ca_file="").merge_request(1)
