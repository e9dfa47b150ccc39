"""Two receivers and three workers with separate disks, and all that can go wrong around them."""

import os
import random
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import requests
from redis import Redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from tests.support.bot import Bot, eventually
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.hosts import Host
from tests.support.service import ONLINE
from workers.service import embedded


@contextmanager
def storm(folder):
    with ExitStack() as stack:
        for name in ("github", "gitlab", "bot"):
            (folder / name).mkdir()
        forges = [
            stack.enter_context(GitHub(folder / "github", as_app=False)),
            stack.enter_context(GitLab(folder / "gitlab")),
        ]
        valkey, url = stack.enter_context(embedded(folder / "valkey"))
        own = {"redis_url": url, "sweep_interval": 15, "public_url": "https://bot.example.com"}
        own |= ONLINE
        receivers = [stack.enter_context(Bot(folder / "bot", forges, **own)) for _ in range(2)]
        yield Storm(
            folder,
            forges,
            valkey,
            Redis.from_url(url, retry=Retry(ConstantBackoff(0.2), 300)),
            receivers,
            stack.enter_context(Host(folder / "charts")),
        )


class Storm:
    def __init__(self, folder, forges, server, valkey, receivers, charts):
        self.charts = charts
        self.forges, self.valkey, self.bot = forges, valkey, receivers[0]
        self.happened, self.chance = Counter(), random.Random(8)
        self.disks = [folder / f"disk-{number}" for number in range(3)]
        self._server, self._receivers, self._deliveries = server, receivers, []
        self._workers = [self._start_worker(disk) for disk in self.disks]
        for receiver in receivers:
            receiver.start("web")
        eventually(lambda: self.bot.log.count("is ready") == 3)
        for forge in forges:
            forge.webhook_url = f"{self.bot.url}/webhooks/{forge.name}"

    def begin(self):
        for forge in self.forges:
            forge.courier, forge.flakiness = self._carry, 0.1
        self.take_the_charts_down()

    def strike(self, number):
        """What goes wrong after that many merge requests."""
        for fault, first, every in (
            (self.kill_a_worker, 2, 25),
            (self.restart_valkey, 3, 50),
            (self.damage_a_mirror, 5, 25),
            (self.bring_the_charts_back, 15, 25),
            (self.wipe_valkey, 20, 1000),
            (self.take_the_charts_down, 24, 25),
        ):
            if number % every == first:
                fault()

    def kill_a_worker(self):
        """A busy one if there is any. Its successor gets its disk."""
        busy = [n for n, disk in enumerate(self.disks) if any(disk.glob("tmp/*/job"))]
        number = self.chance.choice(busy or range(3))
        self._workers[number].kill()
        self._workers[number].wait()
        self._workers[number] = self._start_worker(self.disks[number])
        self.happened["busy workers killed" if busy else "idle workers killed"] += 1

    def take_the_charts_down(self):
        self.charts.failures_left = 10**9
        self.happened["outages of the chart repository"] += 1

    def bring_the_charts_back(self):
        self.charts.failures_left = 0

    def damage_a_mirror(self):
        """Cuts a fifth of one disk's loose objects short."""
        objects = sorted(self.chance.choice(self.disks).glob("cache/mirrors/*/objects/??/*"))
        for file in objects[::5]:
            with suppress(FileNotFoundError):
                file.chmod(0o600)
                os.truncate(file, file.stat().st_size // 2)
        self.happened["mirrors damaged"] += bool(objects)

    def restart_valkey(self):
        self._server.kill()
        self._server.start()
        self.happened["Valkey restarts"] += 1

    def wipe_valkey(self):
        self.valkey.flushall()
        self.happened["Valkey wipes"] += 1

    def is_calm(self):
        if any(each.is_alive() for each in self._deliveries):
            return False
        assert [worker.poll() for worker in self._workers] == [None] * 3, self.bot.log[-3000:]
        # A job that ran during a wipe leaves a hash with no description, which expires. With
        # many merge requests and so short an interval, some sweep is always under way.
        described = filter(None, (self.valkey.hget(key, "description") for key in self._jobs()))
        return all(each.startswith(b"sweep") for each in described)

    def _jobs(self):
        return self.valkey.scan_iter("rq:job:*", count=5000, _type="hash")

    def _start_worker(self, disk):
        (disk / "tmp").mkdir(parents=True, exist_ok=True)
        own = {"CI_BOT_CACHE_DIR": str(disk / "cache"), "TMPDIR": str(disk / "tmp")}
        return self.bot.start("worker", **own)

    def _carry(self, forge, webhook):
        [(fate, copies)] = self.chance.choices(
            [("dropped", 0), ("delivered", 1), ("duplicated", 2)], [1, 7, 2]
        )
        self.happened[f"webhooks {fate}"] += 1
        for _ in range(copies):
            url = f"{self.chance.choice(self._receivers).url}/webhooks/{forge}"
            # The delays put them out of order.
            delivery = threading.Timer(self.chance.uniform(0, 2), _post, (url, webhook))
            delivery.start()
            self._deliveries.append(delivery)


def _post(url, webhook):
    """Like the real forges, it does not try again."""
    with suppress(requests.RequestException):
        requests.post(url, **webhook, timeout=10)
