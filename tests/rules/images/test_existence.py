"""Every registry here is on loopback, and a look-up of any name fails the test."""

import socket

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.config.source_loader import for_the_command_line, for_the_service
from ci_bot.core.config.sources import Credential, Mirror, SourceSettings
from ci_bot.flux.fetching.http import Http
from tests.support.charts import notices, online
from tests.support.hosts import PASSWORD, USER
from tests.support.objects import running
from tests.support.repos import secret
from tests.support.reviews import fleet, loud, only, reviewed

BASE = fleet() | {"apps/web.yaml": running("registry.example.com/web:1")}


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    real = socket.getaddrinfo

    def guarded(host, *rest, **named):
        assert host == "127.0.0.1"
        return real(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def web(plain):
    for tag in ("v1.4.0", "other"):
        plain.digest = plain.push_files("web", tag, {"tag": tag})
    return f"{plain.authority}/{plain.prefix}/web"


def naming(image, base=BASE, pod=None, **sources):
    change = {"apps/web.yaml": running(image, pod=pod)}
    return online(base, change, {"check_images": True} | sources)


def about_images(report):
    return [each.rule for each in notices(report, "image-not-found", "image-not-checked")]


def test_a_missing_tag_is_a_warning_with_the_nearest(web):
    found = only(naming(f"{web}:1.4.0"), "image-not-found")
    assert ("`v1.4.0`" in found.hint, "other" in found.hint) == (True, False)
    assert found.location.file == "apps/web.yaml"


def test_what_exists_and_what_does_not(plain, web):
    for image, rules in {
        f"{web}:v1.4.0": [],
        f"{web}:gone@{plain.digest}": [],
        f"{web}:v1.4.0@sha256:{'0' * 64}": ["image-not-found"],
        web: ["image-not-found"],
        f"{web}b:v1.4.0": ["image-not-found"],
    }.items():
        assert about_images(naming(image)) == rules, image


def test_any_other_answer_is_not_checked_and_passes(plain, web):
    reports = [naming(f"{web}b:1", pod={"imagePullSecrets": [{"name": "login"}]})]
    plain.failures_left = 9
    reports.append(naming(f"{web}:1"))
    plain.failures_left, plain.redirects = 0, {"/v2/": "/no-registry/"}
    reports.append(naming(f"{web}:1"))
    plain.private, plain.redirects = True, {}
    reports.append(naming(f"{web}:1"))
    for report in reports:
        assert about_images(report) == ["image-not-checked"]
        assert not report.transient
        assert not any(each.blocks for each in report.findings)


def test_the_credentials_mirrors_and_policy_are_those_of_sources(plain, web):
    plain.private = True
    login = (Credential(plain.authority, USER, PASSWORD),)
    mirrors = (Mirror("oci://registry.example.com", plain.oci),)
    only(
        naming("registry.example.com/web:2", credentials=login, mirrors=mirrors), "image-not-found"
    )
    plain.requests.clear()
    strict = SourceSettings(check_images=True)
    report = reviewed(BASE, {"apps/web.yaml": running(web)}, offline=False, sources=strict)
    assert (about_images(report), plain.requests) == (["image-not-checked"], [])


def test_when_nothing_is_asked(plain, web, monkeypatch):
    monkeypatch.setattr(Http, "request", lambda _, url, *__, **___: pytest.fail(str(url)))
    hidden = fleet(postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]})
    hidden["clusters/prod/vars.yaml"] = secret("vars", "flux-system", TAG="hush-hush")
    reports = [
        naming(f"{web}:1", offline=True),
        naming(f"{web}:1", check_images=False),
        naming(f"{web}:1", BASE | {"apps/web.yaml": running(f"{web}:1", tty=True)}),
        naming(f"{web}:${{TAG}}", BASE | hidden),
        *(naming(f"{host}/web:2") for host in ("example.com", "a.Example.org:5000", "a.test")),
    ]
    assert [(about_images(each), loud(each)) for each in reports] == [([], [])] * len(reports)


def test_it_is_on_for_users_and_off_for_this_suite(monkeypatch):
    def everywhere():
        return [
            each.check_images for each in (for_the_command_line(False), for_the_service(load()))
        ]

    assert everywhere() == [False, False]
    assert not SourceSettings().check_images
    monkeypatch.delenv("CI_BOT_SOURCES_CHECK_IMAGES")
    assert everywhere() == [True, True]
