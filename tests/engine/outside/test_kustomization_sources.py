"""Kustomizations whose files come from another source, or from a remote base."""

import json

import pytest

from tests.support.charts import change_of, notices, online, source
from tests.support.repos import (
    URL,
    bootstrap,
    ci_bot,
    config_map,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed

SOURCE, LIST = "clusters/prod/source.yaml", "apps/kustomization.yaml"


def using(kind, url, **spec):
    reference = {"kind": kind, "name": "app"}
    return bootstrap("prod") | {
        "clusters/prod/app.yaml": flux_kustomization("app", "deploy", sourceRef=reference),
        SOURCE: source(kind, "app", url, "flux-system", **spec),
    }


@pytest.mark.parametrize("kind", ["GitRepository", "OCIRepository"])
def test_a_new_tag_shows_the_real_diff(kind, plain):
    inner = flux_kustomization("inner", "inner", sourceRef={"kind": kind, "name": "app"})
    repo = plain.repository("app")
    versions = {
        "v1": config_map("a", colour="red"),
        "v2": config_map("a", colour="blue"),
        "v3": "a: b",
    }
    for tag, text in versions.items():
        files = {"deploy/inner.yaml": inner, "inner/a.yaml": text}
        repo.commit(files)
        repo.git("tag", tag)
        plain.push_files("app", tag, files)

    def at(tag):
        return using(
            kind, repo.url if kind == "GitRepository" else f"{plain.oci}/app", ref={"tag": tag}
        )

    report = online(at("v1"), at("v2"))
    assert "+  colour: blue" in change_of(report, "ConfigMap/default/a").diff
    assert only(online(at("v1"), at("v3")), "not-a-manifest").location.file.startswith("clusters/")

    report = online(at("v1"), at("v4"))
    assert only(report, "source-fails").location[:2] == (SOURCE, line_of(at("v4")[SOURCE], "v4"))
    assert changes(report) == {f"prod changed {kind}/flux-system/app"}


def test_a_bucket_is_not_checked():
    report = reviewed(bootstrap("prod"), using("Bucket", "", bucketName="a", endpoint="a.invalid"))
    assert "does not fetch a `Bucket`" in notices(report, "source-not-checked")[0].message


def test_include(plain):
    library = plain.repository("library")
    library.commit({"bases/web/a.yaml": config_map("a"), "bases/web/b.yaml": config_map("b")})

    def including(**entry):
        entry = {"repository": {"name": "library"}, "fromPath": "bases", "toPath": "lib"} | entry
        return (
            fleet()
            | bootstrap("prod", include=[entry])
            | {
                SOURCE: git_repository("library", url=library.url),
                LIST: kustomization("../lib/web/a.yaml"),
            }
        )

    edit = {LIST: kustomization("../lib/web/a.yaml", "../lib/web/b.yaml")}
    assert changes(online(including(), edit)) == {"prod added ConfigMap/default/b"}
    assert only(online(including(), {LIST: kustomization("../lib/c.yaml")}), "file-not-found")

    plain.private = True
    report = online(including(), edit)
    assert not loud(report)
    assert "`lib`" in notices(report, "source-not-checked")[0].message


def test_submodules_and_this_repository_at_another_ref(plain, repo):
    library = plain.repository("library")
    commits = [library.commit({"a.yaml": config_map("a", colour=c)}) for c in ("red", "blue")]

    def commit(files, submodule):
        repo.write(files)
        repo.git("add", "--", *files)
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{submodule},apps")
        repo.git("commit", "-m", "Change")

    def pinned(tag):
        return {
            k: v for k, v in using("GitRepository", URL, ref={"tag": tag}).items() if "app" in v
        }

    modules = {".gitmodules": f'[submodule "apps"]\npath = apps\nurl = {library.url}\n'}
    for tag in ("v1", "v2"):
        commit({"deploy/b.yaml": config_map("b", tag=tag)}, commits[0])
        repo.git("tag", tag)
    commit(fleet() | bootstrap("prod", recurseSubmodules=True) | modules | pinned("v1"), commits[0])
    repo.git("switch", "-c", "change")
    commit(pinned("v2"), commits[1])

    done = ci_bot(repo.path, "check", "--head", "change", "--no-apiserver", "--format", "json")

    diffs = {each["object"]: each["diff"] for each in json.loads(done.stdout)["changes"]}
    assert "+  colour: blue" in diffs["ConfigMap/default/a"]
    assert "+  tag: v2" in diffs["ConfigMap/default/b"]


@pytest.fixture
def remote_base(plain):
    repo = plain.repository("base")
    plain.files["/files/v1/b.yaml"] = config_map("b").encode()
    for tag in ("v1", "v2"):
        files = {"base/kustomization.yaml": kustomization("a.yaml", f"{plain.url}/files/v1/b.yaml")}
        repo.commit(files | {"base/a.yaml": config_map("a", tag=tag)})
        repo.git("tag", tag)
    return f"{repo.url}//base?ref="


def listing(*entries):
    return fleet() | {
        LIST: kustomization("own.yaml", *entries, namePrefix="x-"),
        "apps/own.yaml": config_map("own"),
    }


def test_remote_bases_and_files_are_built_from_copies(remote_base):
    report = online(listing(), listing(remote_base + "v1"))
    assert changes(report) == {
        "prod added ConfigMap/default/x-a",
        "prod added ConfigMap/default/x-b",
    }
    report = online(listing(remote_base + "v1"), listing(remote_base + "v2"))
    assert changes(report) == {"prod changed ConfigMap/default/x-a"}
    error = only(
        online(listing(remote_base + "v1"), listing(remote_base + "v9")), "remote-base-fails"
    )
    assert error.location[:2] == (LIST, 5)


def test_a_remote_base_that_the_controller_cannot_get_is_an_error_only_when_new(remote_base, plain):
    plain.private = True
    for entry in (remote_base + "v1", "https://git.example.invalid/a/b//c"):
        error = only(online(listing(), listing(entry)), "remote-base-fails")
        assert entry in error.message
        assert "GitRepository" in error.hint
        report = online(listing(entry), {"apps/own.yaml": config_map("own", key="value")})
        assert [each.rule for each in notices(report, "remote-not-checked")] == [
            "remote-not-checked"
        ]
        assert (report.verdict, changes(report)) == (
            "pass",
            {"prod changed ConfigMap/default/x-own"},
        )


def test_a_slow_or_offline_remote_is_not_checked(plain):
    plain.awake.clear()
    sides = listing(), listing(f"{plain.url}/a/b/c.yaml")
    slow = online(*sides, {"timeout_seconds": 0.1})
    for report, rule in ((reviewed(*sides), "remote-not-checked"), (slow, "could-not-check")):
        assert [each.rule for each in report.findings] == [rule]
        assert not report.changes


def test_no_remote_bases_stops_git_but_not_files(remote_base, plain):
    container = {
        "name": "manager",
        "image": "kustomize-controller",
        "args": ["--no-remote-bases=true"],
    }
    spec = {"template": {"spec": {"containers": [container]}}}
    base = listing() | {
        "clusters/prod/flux.yaml": manifest(
            "apps/v1", "Deployment", "kustomize-controller", spec=spec
        )
    }
    error = only(online(base, listing(remote_base + "v1")), "remote-base-fails")
    assert "--no-remote-bases" in error.message
    assert not plain.requests
    assert not loud(online(base, listing(f"{plain.url}/files/v1/b.yaml")))


def test_a_login_in_a_remotes_url_works_for_the_controller_and_is_never_repeated(
    remote_base, plain
):
    plain.private = True
    report = online(listing(), listing(remote_base.replace("//", "//me:hunter2@", 1) + "v1"))
    assert [each.rule for each in report.findings] == ["remote-not-checked"]
    assert "hunter2" not in repr(report)
