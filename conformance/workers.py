"""Runs jobs in processes that each have loopback as their only network."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence

from ci_bot.core.tools import programs

# With its own process ids, all that a worker has started ends with it.
_UNSHARE = "unshare --map-root-user --net --mount --pid --kill-child --mount-proc"
_NEEDED = (
    *(programs.ETCD, programs.KUBE_APISERVER, programs.FLUX),
    *(programs.KUSTOMIZE, programs.HELM, programs.CRANE),
)


def answers(arguments: Sequence[str], jobs: Sequence[str], workers: int) -> Iterator[str]:
    """The lines that `python -m conformance ARGUMENTS` prints for the jobs, as they come."""
    for program in _NEEDED:
        program.path()  # a worker could not install it
    waiting = iter(jobs)
    lines: queue.Queue[str | None] = queue.Queue()
    count = min(workers, len(jobs))
    for _ in range(count):
        threading.Thread(target=_feed, args=(arguments, waiting, lines), daemon=True).start()
    for _ in range(count):
        yield from iter(lines.get, None)


def _feed(arguments: Sequence[str], jobs: Iterator[str], lines: queue.Queue[str | None]) -> None:
    command = [*_UNSHARE.split(), "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    command += [sys.executable, "-m", "conformance", *arguments]
    variables = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    try:
        with (
            tempfile.TemporaryDirectory(prefix="rig") as folder,
            subprocess.Popen(
                command,
                env=variables | {"TMPDIR": folder, "GIT_CONFIG_GLOBAL": os.devnull},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as worker,
        ):
            assert worker.stdin
            assert worker.stdout
            for job in jobs:
                print(job, file=worker.stdin, flush=True)
                answer = worker.stdout.readline()
                if not answer:
                    return
                for line in json.loads(answer):
                    lines.put(line)
    finally:
        lines.put(None)


def jobs() -> Iterator[str]:
    """In a worker, which must `answer` each."""
    return (line.rstrip("\n") for line in sys.stdin)


def answer(lines: list[str]) -> None:
    print(json.dumps(lines), flush=True)
