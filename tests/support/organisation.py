"""An App on a whole organisation: one worker in this process, and a clock that skips idle time."""

import copy
import time
from contextlib import contextmanager
from itertools import count

import time_machine
from rq.job import JobStatus

from ci_bot.core.config.service_loader import load
from ci_bot.forges.events import Event, EventKind
from ci_bot.service.store.tasks import Task, Tasks
from tests.support import small_fleet
from tests.support.forges.base import next_id
from tests.support.forges.github import GitHub
from tests.support.forges.limits import Limits
from tests.support.service import DROPS_SPARE, SPARE, USES_SPARE, hosted
from workers import context, jobs
from workers.upkeep import Upkeep

REQUESTS_IN_A_FLEET = 4
# Valkey has a clock of its own.
_AGE_KEYS = """
for _, key in ipairs(redis.call('KEYS', 'ci-bot:*')) do
  local left = redis.call('PTTL', key)
  if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end
end
"""


class Worker:
    """Runs the real job, with its waits and retries, but forks nothing."""

    def __init__(self, valkey, settings):
        self.valkey, self.settings, self.tasks = valkey, settings, Tasks(valkey)

    def run_one(self):
        for queue in self.tasks.queues:
            scheduled = queue.scheduled_job_registry
            for due in scheduled.get_jobs_to_schedule():
                scheduled.remove(due)
                queue.enqueue_job(queue.fetch_job(due))
        for queue in self.tasks.queues:
            if queue.count:
                job = queue.fetch_job(queue.pop_job_id())
                job.set_status(JobStatus.STARTED)
                worker = context.WorkerContext(self.settings, None, None)
                jobs.perform(job, Task.model_validate(*job.args), worker)
                job.delete()
                return True
        return False

    def drain(self):
        """Until all that is left waits for later."""
        for done in count():
            assert done < 100
            if not self.run_one():
                return

    def waiting(self):
        """The tasks, queued or scheduled."""
        return [
            Task.model_validate(*queue.fetch_job(each).args)
            for queue in self.tasks.queues
            for each in (*queue.job_ids, *queue.scheduled_job_registry.get_job_ids())
        ]


class Organisation:
    """Every tenth repository is a fleet. As many of the others have one open request."""

    def __init__(self, forge, folder, valkey, clock, size):
        self.forge, self.valkey, self.clock = forge, valkey, clock
        # The seconds between two upkeeps, and that an idle worker skips at once.
        self.step = 20
        forge.longest_page, forge.limits = 100, Limits()
        self.fleet = hosted(forge, folder / "fleet", small_fleet.FILES | SPARE)
        for number in range(REQUESTS_IN_A_FLEET):
            self.fleet.open(DROPS_SPARE | {f"notes/{number}.md": "A note.\n"})
        plain = hosted(forge, folder / "plain", small_fleet.DOCS_ONLY)
        plain.open({"main.go": "package main\n"})
        forge.projects.clear()
        self.fleets = [_twin(self.fleet, True) for _ in range(size // 10)]
        self.others = [_twin(plain, n < size // 10) for n in range(size - size // 10)]
        self.requests = [each for fleet in self.fleets for each in fleet.requests.values()]
        self.configure()

    def configure(self, poll_seconds=0):
        own = {"CI_BOT_GITHUB_POLL_SECONDS": str(poll_seconds), "CI_BOT_OFFLINE": "true"}
        own["CI_BOT_WARM_CACHE"] = "false"
        self.worker = Worker(self.valkey, load(None, self.forge.settings | own))
        self.upkeep = Upkeep(self.worker.settings, self.valkey)
        for project in (*self.fleets, *self.others) if not poll_seconds else ():
            self.worker.tasks.add_repository("github", project.path)  # each has sent a webhook

    def run_until(self, is_over):
        while not is_over():
            self.upkeep.run()
            busy_until = time.time() + self.step
            while time.time() < busy_until and not is_over():
                if not self.worker.run_one():
                    self.clock.shift(self.step)
                    self.valkey.eval(_AGE_KEYS, 0, self.step * 1000)

    def run_for(self, seconds):
        end = time.time() + seconds
        self.run_until(lambda: time.time() >= end)

    def all_show(self, state):
        return all((shown := each.status()) and shown.state == state for each in self.requests)

    def all_tell_of_an_error(self):
        return all(any("❌" in note.body for note in each.notes) for each in self.requests)

    def calls_in(self, seconds):
        """Those counted against the installation's limit, and those made as the App itself."""
        counted, self.forge.calls[:] = self.forge.limits.counted, []
        self.run_for(seconds)
        as_app = [each for each in self.forge.calls if "/app" in each or each.endswith("lation")]
        return self.forge.limits.counted - counted, len(as_app)

    def break_every_request(self):
        """By one push to each fleet."""
        self.fleet.push(USES_SPARE)
        for fleet in self.fleets:
            self._webhook(fleet, EventKind.PUSH, branch="main")

    def time_a_review(self):
        """The seconds from a new request's webhook to its final status."""
        fleet, number = self.fleets[0], next_id()
        request = fleet.request_class(fleet, number, False, "author")
        request.move_to(fleet.commit(fleet.tip(), small_fleet.RECOLOURED))
        fleet.requests[number], opened = request, time.time()
        self._webhook(fleet, EventKind.LOOK, number=number)
        self.run_until(lambda: (shown := request.status()) and shown.state == "success")
        return time.time() - opened

    def _webhook(self, project, kind, **ids):
        event = Event(kind=kind, repository=project.path, **ids)
        self.worker.tasks.add(Task(forge="github", event=event))


@contextmanager
def organisation(folder, valkey, size):
    with GitHub(folder, as_app=True) as forge, time_machine.travel(time.time()) as clock:
        yield Organisation(forge, folder, valkey, clock, size)


def _twin(project, with_requests):
    """Another repository with the same commits."""
    twin = copy.copy(project)
    twin.id, twin.runs, twin.reviews, twin.requests = next_id(), [], [], {}
    twin.path = f"team/repository-{twin.id}"
    (project.forge.folder / f"{twin.path}.git").symlink_to(project.bare)
    for number, request in project.requests.items() if with_requests else ():
        twin.requests[number] = twin.request_class(twin, number, False, "author")
        twin.requests[number].head = request.head
    project.forge.projects[twin.path] = twin
    return twin
