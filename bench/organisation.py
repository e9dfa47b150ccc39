"""Prints the figures of docs/organisations.md. The one argument is the number of repositories."""

import os
import sys
import tempfile
import time
from pathlib import Path

from redis import Redis

from ci_bot.service import metrics
from tests.support.forges.limits import HOUR
from tests.support.organisation import organisation
from workers.service import embedded

POLL_SECONDS = 600
BUDGET = 500


def say(what, figure):
    print(f"| {what} | {figure} |", flush=True)


def idle(simulated, how):
    counted, as_app = simulated.calls_in(HOUR)
    verdict = "met" if counted + as_app < BUDGET else "MISSED"
    say(f"an idle hour, {how}", f"{counted} counted calls, {as_app} as the App: {verdict}")


def measure(simulated):
    limits, began = simulated.forge.limits, time.time()
    simulated.configure(POLL_SECONDS)
    simulated.run_until(lambda: simulated.all_show("success"))
    say("day one", f"{(time.time() - began) / 60:.0f} minutes, {limits.counted} counted calls")
    simulated.run_until(lambda: not simulated.worker.waiting())
    simulated.run_for(HOUR / 2)  # each sweep reads the statuses that are younger
    idle(simulated, f"polling every {POLL_SECONDS} s")
    simulated.configure()
    idle(simulated, "with webhooks")

    began, counted, waits = time.time(), limits.counted, []
    simulated.break_every_request()
    for what, is_over in (
        ("are red", lambda: simulated.all_show("failure")),
        ("have their comments", simulated.all_tell_of_an_error),
    ):
        while not is_over():
            simulated.run_for(60 if len(waits) < 10 else 300)
            waits.append(simulated.time_a_review())
        took = f"{(time.time() - began) / 60:.0f} minutes, {limits.counted - counted} counted calls"
        say(f"{len(simulated.requests)} requests that were broken at once {what}", took)
    say(f"{len(waits)} new requests meanwhile", f"the slowest was answered in {max(waits):.1f} s")
    say("calls refused for a rate limit", limits.refused)
    say("writes to repositories without Flux", sum(len(each.runs) for each in simulated.others))


def main(size=500):
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "CI_BOT_SOURCES_CHECK_IMAGES": "false"}
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as scratch:
        folder = Path(scratch)
        os.environ["CI_BOT_CACHE_DIR"] = str(folder / "cache")
        with embedded(folder / "valkey") as (_, url), Redis.from_url(url) as valkey:
            valkey.config_set("appendonly", "no")
            with organisation(folder, valkey, int(size)) as simulated:
                measure(simulated)
            say("Valkey's peak memory", valkey.info("memory")["used_memory_peak_human"])
            totals = list(metrics.read(valkey))
    for name, labels, seconds in totals:
        if name == "job_seconds":
            done = {"kind": labels["kind"], "ending": "done"}
            jobs = sum(total for n, each, total in totals if (n, each) == ("jobs", done))
            say(f"{jobs:.0f} jobs of the kind {labels['kind']}", f"{seconds / jobs:.2f} s each")


main(*sys.argv[1:])
