"""Every kind of source: public, with credentials, with wrong ones, slow, down and offline."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_bot.core.config.sources import Credential, Mirror
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.failures import Cause
from ci_bot.flux.sources import GitRef, OciRef
from tests.support.hosts import PASSWORD, USER, chart_files, closed_port

FILES = chart_files()


def git(host):
    host.repository("app").commit(FILES)
    return lambda fetcher, at: fetcher.git(f"https://{at}/git/app", GitRef(branch="main"))


def artifact(host):
    host.push_files("app", "v1", FILES)
    return lambda fetcher, at: fetcher.oci(f"oci://{at}/{host.prefix}/app", OciRef(tag="v1"))


def oci_chart(host):
    host.push_chart(FILES)
    return lambda fetcher, at: fetcher.chart(f"oci://{at}/{host.prefix}", "web", "1.x")


def http_chart(host):
    host.publish(FILES)
    return lambda fetcher, at: fetcher.chart(f"https://{at}/charts", "web", "1.x")


@pytest.fixture(params=[git, artifact, oci_chart, http_chart])
def fetch(request, host):
    pull = request.param(host)
    return lambda fetcher, at=host.authority: pull(fetcher, at).tree.text("Chart.yaml")


def test_a_public_source_is_downloaded_once_and_then_works_offline(fetch, review, host, resolver):
    with pytest.raises(failures.Offline):
        fetch(review(offline=True))
    assert not resolver.asked
    assert fetch(review()) == FILES["Chart.yaml"]
    assert host.downloads()

    host.requests.clear()
    assert fetch(review()) == FILES["Chart.yaml"]
    assert not host.downloads()

    host.requests.clear()
    resolver.asked.clear()
    assert fetch(review(offline=True)) == FILES["Chart.yaml"]
    assert not host.requests
    assert not resolver.asked


def test_a_private_source_needs_the_right_credentials_even_when_cached(fetch, review, host):
    host.private = True
    right = (Credential(host.authority, USER, PASSWORD),)
    assert fetch(review(credentials=right)) == FILES["Chart.yaml"]

    with pytest.raises(failures.Denied, match="asks for credentials") as denied:
        fetch(review())
    assert "sources.credentials" in denied.value.hint
    with pytest.raises(failures.Offline):
        fetch(review(offline=True))
    with pytest.raises(failures.Denied, match="did not accept") as denied:
        fetch(review(credentials=(Credential(host.authority, USER, "wrong-password"),)))
    assert "wrong-password" not in denied.value.message + denied.value.hint


def test_a_slow_or_absent_host_is_retried_and_then_given_up(fetch, review, host):
    host.failures_left = 1
    assert fetch(review()) == FILES["Chart.yaml"]

    host.awake.clear()
    with pytest.raises(failures.NoAnswer, match=r"did not answer within 0\.2 s") as silence:
        fetch(review(timeout_seconds=0.2))
    assert "timeout_seconds" in silence.value.hint

    with closed_port() as port, pytest.raises(failures.ConnectionRefused):
        fetch(review(attempts=1), f"sources.test:{port}")


def test_a_failure_says_what_happened(fetch, review, host):
    def cause(at=host.authority, **settings):
        with pytest.raises(failures.FetchFailed) as failure:
            fetch(review(attempts=1, **settings), at)
        return failure.value.cause, failure.value.transient

    assert cause(offline=True) == (Cause.OUT_OF_SIGHT, False)
    assert cause("misspelt.test:1") == (Cause.UNKNOWN_HOST, False)
    assert cause(allow=()) == (Cause.NOT_ALLOWED, False)
    assert cause(ca_files=()) == (Cause.UNTRUSTED, False)
    host.failures_left = 1
    assert cause() == (Cause.OUTAGE, True)
    host.private = True
    assert cause() == (Cause.REFUSED, False)
    mirrors = tuple(Mirror(f"{s}://up.test", f"{s}://{host.authority}") for s in ("oci", "https"))
    assert cause("up.test", mirrors=mirrors) == (Cause.NO_LOGIN, False)


def test_a_host_out_of_sight_is_not_asked_whatever_is_cached(fetch, review, host, resolver):
    assert fetch(review(out_of_sight=("other.test", "sources.test:1")))
    resolver.asked.clear()
    for entry in ("Sources.test", "*.test", host.authority):
        with pytest.raises(failures.OutOfSight, match="out of sight"):
            fetch(review(out_of_sight=(entry,)))
    assert not resolver.asked


def test_workers_share_the_cache_and_survive_damage_to_it(fetch, review, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(fetch, [review(), review(), review()])) == {FILES["Chart.yaml"]}
    entries = list(tmp_path.glob("cache/**/sources/*"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-3])
    assert fetch(review()) == FILES["Chart.yaml"]


def test_limits_on_size(fetch, review):
    with pytest.raises(failures.TooLarge, match="larger than"):
        fetch(review(max_download_bytes=180))
    with pytest.raises(failures.TooLarge, match="unpacks to more"):
        fetch(review(max_unpacked_bytes=20))
    with pytest.raises(failures.TooLarge, match="more than 1 files"):
        fetch(review(max_files=1))


def test_a_host_that_stayed_silent_is_not_waited_for_again(review, host, resolver):
    fetcher = review(timeout_seconds=0.1)
    host.awake.clear()
    for name in "abc":
        with pytest.raises(failures.NoAnswer):
            fetcher.file(f"{host.url}/{name}")
    assert len(resolver.asked) == 2
