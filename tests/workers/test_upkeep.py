import pytest

from ci_bot.core.config.service import Settings
from ci_bot.forges.events import Event, EventKind
from ci_bot.service.store.tasks import SubjectLease, Task, Tasks
from workers.upkeep import Upkeep

TASK = Task(forge="github", event=Event(kind=EventKind.LOOK, repository="team/fleet", number=1))


@pytest.fixture
def upkeep(valkey, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))
    return Upkeep(Settings(github={"token": "a"}), valkey)


def test_a_wiped_valkey_is_swept_at_once_but_a_forgotten_repository_is_not(valkey, upkeep):
    tasks = Tasks(valkey)
    for repository in ("team/fleet", "team/deleted"):
        tasks.add_repository("github", repository)
    upkeep.run()
    tasks.forget_repository("github", "team/deleted")
    upkeep.run()

    valkey.flushall()
    upkeep.run()

    [job] = tasks.queues[1].jobs
    assert job.args[0]["event"] == {"kind": "sweep", "repository": "team/fleet"}


def test_a_stored_copy_of_the_repositories_is_read(valkey, upkeep, tmp_path):
    copy = '{"version": 1, "epoch": "0a", "github": [], "gitlab": ["a/b"], "gitea": []}'
    (tmp_path / "repositories.json").write_text(copy)

    upkeep.run()

    assert Tasks(valkey).repositories("gitlab") == {"a/b"}


def test_a_job_taken_by_a_worker_that_died_at_once_is_queued_again(valkey, upkeep):
    tasks = Tasks(valkey)
    tasks.add(TASK)
    tasks.add(TASK)
    tasks.add(TASK, delay=600)
    queue = tasks.queues[0]
    queued = queue.job_ids
    valkey.lpop(queue.key)

    upkeep.put_back_strays()
    assert queue.job_ids == queued[1:]
    upkeep.put_back_strays()
    assert queue.job_ids == queued


def test_a_restarted_job_takes_the_lease_from_its_earlier_self_only(valkey):
    first, second, other = (
        SubjectLease(valkey, "a", *each) for each in (("j", 0), ("j", 1), ("k", 2))
    )

    assert [each.hold() for each in (first, other, second, first)] == [True, False, True, False]
