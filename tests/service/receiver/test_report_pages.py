"""Who may read a report, and what the others are shown."""

import pytest

from ci_bot.core.config.service_loader import BadSettings, load
from ci_bot.service.receiver import create_app
from ci_bot.service.store.records import Record, Records, put_banner, put_page

PASSWORD = {"CI_BOT_REPORTS_PASSWORD": "sésame"}
PROXY = {"CI_BOT_REPORTS_PROXY_HEADER": "X-Forwarded-User", "CI_BOT_REPORTS_PROXIES": "10.1.0.0/16"}
VOUCHED = {"X-Forwarded-User": "someone"}


@pytest.fixture
def get(valkey, valkey_url):
    put_page(valkey, "known", "<body>The findings</body>", "default-src 'none'", 1, json="{}")

    def get(settings, path="/reports/known", peer="10.1.2.3", **options):
        app = create_app(load(None, {"CI_BOT_REDIS_URL": valkey_url} | settings))
        return app.test_client().get(path, environ_base={"REMOTE_ADDR": peer}, **options)

    return get


@pytest.mark.parametrize(
    ("settings", "options", "status"),
    [
        ({}, {}, 200),
        (PASSWORD, {}, 401),
        (PASSWORD, {"auth": ("ci-bot", "sesame")}, 401),
        (PASSWORD, {"auth": ("other", "sésame")}, 401),
        (PASSWORD, {"auth": ("ci-bot", "sésame")}, 200),
        (PASSWORD, {"headers": VOUCHED}, 401),
        (PASSWORD, {"path": "/reports/unknown"}, 401),
        (PASSWORD, {"path": "/reports/unknown", "auth": ("ci-bot", "sésame")}, 404),
        (PROXY, {}, 403),
        (PROXY, {"auth": ("ci-bot", "")}, 403),
        (PROXY, {"headers": VOUCHED}, 200),
        (PROXY, {"headers": VOUCHED, "peer": "::ffff:10.1.2.3"}, 200),
        (PROXY, {"headers": VOUCHED | {"X-Forwarded-For": "10.1.2.3"}, "peer": "10.2.0.1"}, 403),
        (PROXY | PASSWORD, {"headers": VOUCHED}, 200),
        ({}, {"path": "/reports/"}, 404),
        (PASSWORD, {"path": "/reports/known.json"}, 401),
        (PROXY, {"path": "/reports/known.md"}, 403),
        ({}, {"path": "/reports/known.md"}, 404),  # as of a page that an earlier release stored
        (PASSWORD, {"path": "/reports/gitlab/team/sub/fleet/7.json"}, 401),
        ({}, {"path": "/reports/gitlab/team/sub/fleet/7.json"}, 403),
    ],
)
def test_a_report_needs_its_link_and_any_login_that_is_set(get, settings, options, status):
    answer = get(settings, **options)
    assert (answer.status_code, answer.mimetype) == (status, "text/html")
    assert ("The findings" in answer.text) == (status == 200)
    assert ("WWW-Authenticate" in answer.headers) == (status == 401)


def test_behind_a_login_a_requests_own_address_leads_to_its_newest_report_only(get, valkey):
    def newest():
        return get(PROXY, "/reports/gitlab/team/sub/fleet/7.json", headers=VOUCHED)

    records = Records(valkey, "gitlab", "team/sub/fleet")
    assert newest().status_code == 404
    records.put(7, Record(head="1f", target_branch="main", report_id="known"))
    assert newest().json == {}

    put_banner(valkey, "known", "A later review gave no report.")

    assert newest().status_code == 404
    old = get({}, "/reports/known.json")
    assert (old.json, old.headers["Ci-Bot-Superseded"]) == ({}, "true")


def test_a_header_that_anyone_could_send_is_refused_as_a_setting():
    with pytest.raises(BadSettings, match="both proxy_header and proxies"):
        load(None, {"CI_BOT_REPORTS_PROXY_HEADER": "X-Forwarded-User"})


def test_a_banner_is_text_and_does_not_outlive_its_page(get, valkey):
    put_banner(valkey, "known", "Superseded by `<b>`")
    put_banner(valkey, "expired", "Superseded")
    assert "Superseded by <code>&lt;b&gt;</code>" in get({}).text
    assert [valkey.ttl(key) > 0 for key in valkey.keys("ci-bot:report:*")] == [True]
