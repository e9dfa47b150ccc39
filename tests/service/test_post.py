"""`ci-bot check --post`, run by the Action and the component as a CI system would run them."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.ci import run_job
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.repos import ci_bot
from tests.support.service import hosted, summaries, summary
from tests.support.small_fleet import BROKEN, DOCS_ONLY, FILES, RECOLOURED, REPAIR

DEPLOY = Path(__file__).parents[2] / "deploy"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# Starting one for each of these checks would only cost time.
QUICKLY = "ci-bot check", "ci-bot check --no-apiserver"


@pytest.fixture(params=["github", "gitlab"])
def project(request, tmp_path):
    with GitHub(tmp_path, as_app=False) if request.param == "github" else GitLab(tmp_path) as forge:
        yield hosted(forge, tmp_path)


def test_a_gitlab_job_without_its_protected_variable_still_blocks_and_says_why(tmp_path):
    with GitLab(tmp_path) as forge:
        request = hosted(forge, tmp_path).open(BROKEN)
        done = run_job(request, request.head, CI_BOT_GITLAB_TOKEN="")
    assert (done.returncode, request.comments()) == (1, [])
    assert "is protected" in done.stderr


def test_a_job_posts_the_comment_and_threads_and_is_the_status(project):
    request = project.open(BROKEN)
    # The job checks out a merge with a main on which the line has moved down.
    project.push({"apps/kustomization.yaml": "# Apps\n" + FILES["apps/kustomization.yaml"]})
    broken = request.head

    done = run_job(request, project.merged(project.tip(), request.head))
    assert done.returncode == 1, done.stderr
    assert "cache.yaml" in summary(request)
    assert "/ci-bot help" not in summary(request)
    assert [(t.line, t.resolved) for t in request.threads()] == [(6, False)]

    request.push(REPAIR)
    assert run_job(request, request.head).returncode == 0
    assert "moved on" in run_job(request, broken).stderr
    assert [(t.line, t.resolved) for t in request.threads()] == [(6, True)]
    assert (summaries(request)[0].edits, request.status()) == (1, None)


def test_outside_ci_it_says_where_it_works(repo, monkeypatch):
    for name in ("GITHUB_EVENT_PATH", "CI_MERGE_REQUEST_IID"):
        monkeypatch.delenv(name, raising=False)
    repo.commit(FILES)

    done = ci_bot(repo.path, "check", "--post", "--no-apiserver")

    assert (done.returncode, "merge request pipeline" in done.stderr) == (2, True)


def test_the_hook_judges_what_is_staged(repo, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    repo.commit(FILES)
    hook = Path(shutil.copy(DEPLOY / "pre-commit", repo.path / ".git/hooks"))
    hook.write_text(hook.read_text().replace(*QUICKLY))
    repo.write(BROKEN | REPAIR | RECOLOURED | DOCS_ONLY)

    with pytest.raises(AssertionError, match=r"cache\.yaml"):
        repo.git("commit", "--all", "-m", "The new file is not staged")

    repo.commit({}, "Now it is")
    assert repo.git("status", "--porcelain") == ""
