"""Names that look like options, and URLs that would have git run or read something."""

import pytest

from ci_bot.core.findings import Location
from ci_bot.core.git.command import GitError
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.mirror import Mirror, MirrorFetchFailed, Remote
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import review
from tests.support.charts import online, own_chart, release
from tests.support.repos import Repo, config_map, flux_kustomization, git_repository, kustomization
from tests.support.reviews import QUICK, changes, fleet, reviewed

BASE = fleet() | {"apps/web.yaml": config_map("web")}


def test_a_ref_is_never_an_option(repo, tmp_path):
    repo.commit(BASE)
    marker = tmp_path / "marker"

    with open_repository(repo.path) as repository:
        for ref in (f"--output={marker}", "--all", "-h"):
            for sides in ((ref, "main"), ("main", ref)):
                with pytest.raises(GitError, match="no such commit"):
                    compare(repository, *sides)
    assert list(tmp_path.glob("marker*")) == []


def test_a_branch_a_folder_and_a_file_may_look_like_options(repo):
    base = repo.commit(fleet(path="--help") | {"--help/-o.yaml": config_map("web", size="s")})
    repo.git("update-ref", "refs/heads/--output=x", base)
    head = repo.commit({"--help/-o.yaml": config_map("web", size="m")})

    with open_repository(repo.path) as repository:
        report = review(compare(repository, "--output=x", head, "main"), QUICK)
        line = Hunks(repository, base, head).find(Location("--help/-o.yaml", 7))

    assert changes(report) == {"prod changed ConfigMap/default/web"}
    assert line.changed


@pytest.mark.parametrize("field", ["releaseName", "targetNamespace"])
def test_a_release_cannot_pass_helm_an_option(field):
    report = reviewed(own_chart(), {"apps/web.yaml": release(**{field: "--set=greeting=taken"})})

    assert not any("greeting: taken" in each.diff for each in report.changes)
    assert report.findings or report.changes


@pytest.fixture
def urls(tmp_path, listener):
    """Each would read a canary, write a marker or connect. None may."""
    private = Repo(tmp_path / "private")
    private.commit({"a.yaml": config_map("tweety"), "kustomization.yaml": kustomization("a.yaml")})
    marker = tmp_path / "marker"
    yield [
        str(private.path),
        f"file://{private.path}",
        f"git::file://{private.path}",
        f"ext::touch {marker}",
        f"--upload-pack=touch {marker}",
        f"git://{listener}/team/a.git",
        f"ftp://{listener}/team/a.git",
    ]
    assert not marker.exists()


@pytest.mark.usefixtures("unconfined")
def test_a_source_or_a_base_uses_no_other_transport(urls):
    for url in urls:
        other = f"{git_repository('other', url=url)}---\n{flux_kustomization('b', '.', 'other')}"
        for change in (
            {"clusters/prod/other.yaml": other},
            {"apps/kustomization.yaml": kustomization("web.yaml", url)},
        ):
            report = online(BASE, change)

            assert report.findings, change
            assert "tweety" not in repr(report), change


def test_a_mirror_uses_no_other_transport(urls):
    for url in urls:
        with pytest.raises(MirrorFetchFailed):
            Mirror(Remote(url, "ci-bot", "token")).fetch("main")
