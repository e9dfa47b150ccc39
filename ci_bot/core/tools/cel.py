"""Has CEL expressions evaluated, within a cost limit."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Literal

from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import Json
from ci_bot.core.tools import cel_evaluator
from ci_bot.core.tools.runner import ToolStopped

# An expression and its variables. Without any it is only compiled.
# Or one of Flux's, and the field that holds it, which says how Flux compiles it.
Job = tuple[str, Json | Literal["healthCheckExprs", "readyExpr"] | None]
# True, false, or why there is no result.
Answer = bool | str

_BATCH = 500
_PATIENCE_SECONDS = 600


def evaluate(jobs: Sequence[Job]) -> list[Answer]:
    answers: dict[int, Answer] = {}
    while waiting := [n for n in range(len(jobs)) if n not in answers][:_BATCH]:
        results = _run([jobs[n] for n in waiting])
        answers |= dict(zip(waiting, results, strict=False))
        if len(results) < len(waiting):
            # It would cost as much again for each of its other objects.
            costly = jobs[waiting[len(results)]][0]
            same = (n for n, job in enumerate(jobs) if job[0] == costly and n not in answers)
            answers |= dict.fromkeys(same, cel_evaluator.TOO_COSTLY)
    return [answers[n] for n in range(len(jobs))]


def _run(jobs: list[Job]) -> list[Answer]:
    try:
        done = subprocess.run(
            [sys.executable, "-P", cel_evaluator.__file__],
            input=json.dumps(jobs),
            env={name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ToolStopped(f"The CEL expressions took over {_PATIENCE_SECONDS} s.") from None
    if done.returncode in (-signal.SIGKILL, -signal.SIGTERM):
        raise ToolStopped(f"The CEL expressions were ended by signal {-done.returncode}.")
    if not done.stdout:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise CiBotError(f"The CEL library did not start: {reason}")
    return [json.loads(line) for line in done.stdout.split("\n")[1:-1]]
