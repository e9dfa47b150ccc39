import pytest

from ci_bot.core.git.mirror import Mirror, MirrorFetchFailed, Remote
from tests.support.forges.base import TOKEN
from tests.support.forges.github import GitHub
from tests.support.repos import git
from tests.support.service import hosted


@pytest.fixture
def project(tmp_path):
    with GitHub(tmp_path, as_app=False) as forge:
        yield hosted(forge, tmp_path, {"a": "1"})


def mirror_of(project, token=TOKEN):
    return Mirror(Remote(f"{project.forge.url}/{project.path}.git", "x-access-token", token))


def test_a_ref_that_lags_is_not_taken_for_the_head(project):
    request, mirror = project.open({"a": "2"}), mirror_of(project)
    head = project.commit(request.head, {"a": "3"})

    with pytest.raises(MirrorFetchFailed):
        mirror.fetch("main", request.ref, head)

    project.upload(head, "refs/heads/elsewhere")
    assert mirror.fetch("main", request.ref, head) == project.tip()
    assert git(mirror.path, "show", f"{head}:a") == "3"


def test_it_follows_a_force_push(project):
    mirror, first = mirror_of(project), project.tip()
    project.push({"dropped": "1"})
    mirror.fetch("main")
    project.upload(project.commit(first, {"größe b": "1"}), "refs/heads/main")

    assert mirror.fetch("main") == project.tip()


@pytest.mark.parametrize("damage", ["HEAD", "config", "lock"])
def test_a_broken_mirror_heals(project, damage):
    mirror = mirror_of(project)
    mirror.fetch("main")
    [ref] = mirror.path.glob("refs/ci-bot/*")
    (ref.with_suffix(".lock") if damage == "lock" else mirror.path / damage).write_text("[torn")
    project.push({"a": "2"})

    assert mirror.fetch("main") == project.tip()


def test_a_refusal_keeps_the_mirror_and_hides_the_token(project):
    tip = mirror_of(project).fetch("main")

    with pytest.raises(MirrorFetchFailed) as error:
        mirror_of(project, "expired-token").fetch("main")

    assert "expired-token" not in str(error.value)
    assert git(mirror_of(project).path, "show", f"{tip}:a") == "1"
