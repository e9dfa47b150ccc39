"""A forge whose private authority was made by plain `openssl req -x509`."""

import sys
from types import SimpleNamespace

import pytest
from urllib3.util import ssl_

from ci_bot.core.config.service_loader import load
from ci_bot.forges.errors import ForgeError
from ci_bot.forges.registry import connect
from tests.support.hosts import Host, from_plain_openssl


@pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])
def test_it_is_reached_if_its_authority_is_named(name, tmp_path, monkeypatch):
    # urllib3 goes by Python's version.
    newer = SimpleNamespace(version_info=(3, 13), implementation=sys.implementation)
    monkeypatch.setattr(ssl_, "sys", newer)
    authority, signed = from_plain_openssl(tmp_path)
    with Host(tmp_path, None, signed) as host:
        for ca_file in ("", authority):
            given = {"URL": host.url, "TOKEN": "token", "CA_FILE": ca_file}
            settings = load(None, {f"CI_BOT_{name.upper()}_{k}": v for k, v in given.items()})
            with pytest.raises(ForgeError):  # the host has no API
                connect(settings, name, "team/fleet").home()
            assert bool(host.requests) == bool(ca_file)
