"""The one way to run a tool on a repository's files: no shell, no environment, confined."""

import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from ci_bot.core.config.sources import MEBIBYTE
from ci_bot.core.errors import OverLimit, Transient
from ci_bot.core.memo import memoized
from ci_bot.core.structs import struct
from ci_bot.core.tools import confine, spawners

# A run is short and there is one on each core, so collecting garbage early only costs time.
SHORT_GO_RUN = {"GOGC": "off", "GOMEMLIMIT": "256MiB", "GOMAXPROCS": "1"}

_GO_CRASH_HEADER = 500  # characters; the stack traces after it may name memory for any crash
_CGROUP = Path("/sys/fs/cgroup")


class ToolStopped(Transient):
    """The tool gave no verdict: it could not start, was killed, or ran out of time."""


@struct
class Limits:
    seconds: float = 120
    memory: int = 4096 * MEBIBYTE
    output: int = 256 * MEBIBYTE


@struct
class ToolOutput:
    ok: bool
    stdout: str
    stderr: str


def run_confined(
    program: Path,
    arguments: Sequence[str],
    folder: Path,
    *,
    limits: Limits | None = None,
    environment: Mapping[str, str] | None = None,
) -> ToolOutput:
    """Run a program that may read `folder`, write nothing and reach no network."""
    limits = limits or Limits()
    command = [str(program), *arguments]
    request = (limits.memory, limits.output, str(folder), command, dict(environment or {}))
    # Files rather than pipes, so that the kernel enforces the limit on output.
    with _output_file() as stdout, _output_file() as stderr:
        try:
            status = spawners.run(request, [stdout.fileno(), stderr.fileno()], limits.seconds)
        except TimeoutError:
            raise ToolStopped(f"{program.name} did not finish in {limits.seconds:g} s.") from None
        if os.fstat(stdout.fileno()).st_size >= limits.output:
            raise OverLimit(f"{program.name} printed over {limits.output // MEBIBYTE} MiB.")
        outcome = ToolOutput(status == 0, _text(stdout), _text(stderr))
    if status == confine.COULD_NOT_START:
        raise ToolStopped(f"{program} could not be started: {outcome.stderr.strip()}")
    if status < 0:
        raise ToolStopped(f"{program.name} was ended by signal {-status}.")
    if status and _is_out_of_memory(outcome.stderr):
        raise OverLimit(f"{program.name} needed over {limits.memory // MEBIBYTE} MiB of memory.")
    return outcome


def _output_file() -> IO[bytes]:
    """In memory: a tool that meets a full disk fails like one that was given bad input."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("output"), "w+b")
    return tempfile.TemporaryFile()


def _is_out_of_memory(stderr: str) -> bool:
    return stderr.startswith(("fatal error:", "runtime")) and "memory" in stderr[:_GO_CRASH_HEADER]


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


@memoized
def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, [visible or 1, quota(_CGROUP)]))


def quota(cgroup: Path) -> int | None:
    """A container sees all of its host's processors, whatever its limit is."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            allowed, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
        except (OSError, ValueError):
            continue
        if allowed > 0:
            return math.ceil(allowed / period)
    return None
