import pytest

from ci_bot.flux.fetching import failures
from ci_bot.flux.sources import OciRef
from tests.support.hosts import archive, chart_files


def test_each_kind_of_ref(host, review):
    tags = ("latest", "1.0.0", "1.1.0", "1.2.0-rc.1", "1.2.0-test.1")
    digests = {tag: host.push_files("app", tag, {"tag": tag}) for tag in tags}
    for ref, tag in {
        OciRef(): "latest",
        OciRef(tag="1.0.0"): "1.0.0",
        OciRef(tag=f"latest@{digests['1.0.0']}"): "1.0.0",
        OciRef(semver="1.x", tag="1.0.0"): "1.1.0",
        OciRef(semver=">=1.0.0-0", semver_filter=".*-rc.*"): "1.2.0-rc.1",
        OciRef(digest=digests["1.0.0"], semver="*"): "1.0.0",
    }.items():
        fetched = review().oci(f"{host.oci}/app", ref)
        assert (fetched.tree.text("tag"), fetched.revision) == (tag, digests[tag])


def test_what_does_not_exist_is_missing(host, review):
    host.push_files("app", "1.0.0", {"a": ""})
    for ref in (OciRef(tag="1.0.1"), OciRef(semver="2.x"), OciRef(digest="sha256:" + "0" * 64)):
        with pytest.raises(failures.NotFound) as missing:
            review().oci(f"{host.oci}/app", ref)
        assert type(missing.value) is failures.NotFound
        assert ref.digest or "`1.0.0`" in missing.value.hint
    with pytest.raises(failures.NoSuchRepository):
        review().oci(f"{host.oci}/none", OciRef())
    with pytest.raises(failures.Broken, match="not the URL"):
        review().oci(f"{host.oci}/app:1.0.0", OciRef())


def test_the_layer_selector(host, review):
    host.push("app", "latest", {"a/first": archive({"a": ""}), "a/second": archive({"b": ""})})
    assert set(review().oci(f"{host.oci}/app", OciRef()).tree.files) == {"a"}
    assert set(review().oci(f"{host.oci}/app", OciRef(), "a/second").tree.files) == {"b"}
    with pytest.raises(failures.Broken, match="no layer of type `a/third`"):
        review().oci(f"{host.oci}/app", OciRef(), "a/third")


def test_a_chart_version_with_build_metadata(host, review):
    host.push_chart(chart_files(version="1.0.0+up2"))
    for version in ("1.0.0+up2", "1.0.x", ""):
        assert review().chart(host.oci, "web", version).revision == "1.0.0+up2"


def test_a_tag_with_a_v_is_found_only_by_its_exact_name(host, review):
    host.push_chart(chart_files(version="v2.0.0"))
    assert review().chart(host.oci, "web", "v2.0.0").revision == "v2.0.0"
    for version in ("2.0.0", "2.x", ""):
        with pytest.raises(failures.NotFound) as missing:
            review().chart(host.oci, "web", version)
        assert "`v2.0.0`" in missing.value.hint


def test_a_registry_without_tls(plain, review):
    plain.push_files("app", "latest", {"a": ""})
    assert review(own_machine=True).oci(f"{plain.oci}/app", OciRef()).tree.files
    assert review(allow=(plain.url,)).oci(f"{plain.oci}/app", OciRef(), insecure=True).tree.files
    with pytest.raises(failures.NotAllowed, match="plain HTTP"):
        review(allow=(plain.authority,)).oci(f"{plain.oci}/app", OciRef(), insecure=True)
