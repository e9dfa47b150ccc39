import pytest

from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.git_remote import over_http
from ci_bot.flux.sources import GitRef


@pytest.fixture
def app(host):
    repo = host.repository("app")
    repo.commits = {}
    for version in ("1.0.0", "1.2.0", "2.0.0-rc.1", "tip"):
        repo.commits[version] = repo.commit({"version": version})
        if version != "tip":
            repo.git("tag", "-a", "-m", "release", f"v{version}")
    repo.git("update-ref", "refs/pull/7/head", repo.commits["1.0.0"])
    return repo


def test_each_kind_of_ref(app, review):
    fetcher = review()
    for ref, version in {
        GitRef(branch="main"): "tip",
        GitRef(tag="v1.0.0", branch="main"): "1.0.0",
        GitRef(semver=">=1.0.0", tag="v1.0.0"): "1.2.0",
        GitRef(semver=">=1.0.0-0"): "2.0.0-rc.1",
        GitRef(name="refs/pull/7/head", semver="*"): "1.0.0",
        GitRef(commit=app.commits["1.2.0"], branch="main"): "1.2.0",
        GitRef(loose="HEAD"): "tip",
    }.items():
        fetched = fetcher.git(app.url, ref)
        assert (fetched.tree.text("version"), fetched.revision) == (version, app.commits[version])


def test_what_does_not_exist_is_missing(app, review, host):
    fetcher = review()
    for ref, words in {
        GitRef(): "no branch `master`",
        GitRef(tag="v9"): "no tag `v9`",
        GitRef(semver=">=3 <4"): "no tag that matches `>=3 <4`",
        GitRef(commit="1" * 40): "no commit",
        GitRef(branch="--upload-pack=x"): "no branch",
    }.items():
        with pytest.raises(failures.NotFound, match=words):
            fetcher.git(app.url, ref)
    with pytest.raises(failures.NoSuchRepository):
        fetcher.git(f"{host.url}/git/none", GitRef())


def test_a_branch_is_resolved_once_in_a_review(app, review):
    fetcher = review()
    before = fetcher.git(app.url, GitRef(branch="main")).revision
    moved = app.commit({"version": "later"})
    assert fetcher.git(app.url, GitRef(branch="main")).revision == before
    assert review().git(app.url, GitRef(branch="main")).revision == moved


def test_submodules_come_at_their_recorded_commit_and_symlinks_stay_out(app, review, host):
    outer = host.repository("outer")
    (outer.path / "link").symlink_to("kept")
    outer.commit({".gitmodules": '[submodule "a"]\n\tpath = lib/app\n\turl = ../app\n', "kept": ""})
    outer.git("update-index", "--add", "--cacheinfo", f"160000,{app.commits['1.0.0']},lib/app")
    outer.git("commit", "-m", "Add a submodule")

    without = review().git(outer.url, GitRef(branch="main")).tree
    assert (set(without.files), without.symlinks) == ({".gitmodules", "kept"}, {"link"})
    whole = review().git(outer.url, GitRef(branch="main"), submodules=True).tree
    assert whole.text("lib/app/version") == "1.0.0"


def test_ssh_is_tried_over_https():
    for url in ("ssh://git@sources.test:2222/team/app.git", "git@sources.test:team/app.git"):
        assert str(over_http(url)) == "https://sources.test/team/app.git"


def test_on_their_own_machine_users_get_what_their_git_can_get(
    plain, review, tmp_path, monkeypatch
):
    repo = plain.repository("app")
    repo.commit({"version": "private"})
    plain.private = True
    helper = "!f() { echo username=reader; echo password=correct-horse-battery; }; f"
    (tmp_path / "gitconfig").write_text(f'[credential]\nhelper = "{helper}"\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    fetcher = review(own_machine=True)
    assert fetcher.git(repo.url, GitRef(branch="main")).tree.text("version") == "private"
    with pytest.raises(failures.Denied):
        fetcher.remote(f"{repo.url}//?ref=main")
    with pytest.raises(failures.Denied):
        review(allow=(plain.url,)).git(repo.url, GitRef(branch="main"))
