"""Times ci-bot beside konflate. docs/performance.md has the method.

KONFLATE names the program, and CLONES a folder with the clones that charts.py reads, as owner/name.
A result with "failure" or "Not checked" in it is no fair timing. konflate's count leaves out
objects of which only version labels change.
"""

import argparse
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench.beside_konflate.charts import Registry, real_charts
from bench.beside_konflate.fleet import CHANGES, Fleet
from bench.beside_konflate.servers import REPOSITORY, Forge, serve, write_certificate
from bench.beside_konflate.tools import Run, Tools
from ci_bot.cli.demo import gitea
from ci_bot.core.tools.programs import ETCD, GITEA, HELM, KUBE_APISERVER, KUSTOMIZE, VALKEY
from tests.support.repos import URL, Repo

Runs = dict[tuple[str, str], list[Run]]
COLUMNS = ("change", "", "tool", "wall s", "ratio", "CPU s", "peak MB", "idle MB", "result")


def measure(name: str, tools: Tools, folder: Path, cold_command: bool) -> Runs:
    runs: Runs = defaultdict(list)
    folder.mkdir()
    # What the service does before any request is the same for all changes, so it is timed once.
    if is_repeat := (after_start := folder.with_name("after-start")).exists():
        shutil.copytree(after_start, folder / "ci-bot")
    with tools.konflate(folder) as konflate:
        start = {("start", "konflate"): [konflate.start_up()]}
        with tools.ci_bot(folder) as ci_bot:
            last_words = f"{REPOSITORY}:warm" if tools.warms else ""
            start["start", "ci-bot serve"] = [ci_bot.start_up(last_words)]
            if not is_repeat:
                print_rows("", start)
                shutil.copytree(folder / "ci-bot", after_start)
            os.sync()
            for turn, value in enumerate(CHANGES[name].values):
                state, branch = "warm" if turn else "cold", f"{name}-{turn}"
                CHANGES[name].commit(tools.repo, branch, value)
                request = tools.forge.open(tools.repo, branch)
                for tool, service in (("konflate", konflate), ("ci-bot serve", ci_bot)):
                    runs[state, tool].append(service.review(tools.forge, request))
                if turn or cold_command:
                    run = tools.check(folder / f"{state}-command", folder / f"check-{turn}.json")
                    runs[state, "ci-bot check"].append(run)
                if not turn:
                    shutil.copytree(folder / "ci-bot", folder / "warm-command")
                    os.sync()
    tools.forge.close_all()
    return runs


def print_rows(name: str, runs: Runs) -> None:
    for (state, tool), each in runs.items():
        seconds = median(run.seconds for run in each)
        ratio = seconds / median(run.seconds for run in runs[state, "konflate"])
        cpu, peak = median(run.cpu for run in each), max(run.peak_megabytes for run in each)
        times = f"{seconds:6.2f} | {ratio:5.2f} | {cpu:6.2f}"
        memory = f"{peak:4.0f} | {each[-1].idle_megabytes:4.0f}"
        print(f"| {name:15} | {state:5} | {tool:12} | {times} | {memory} | {each[-1].result} |")
    sys.stdout.flush()


def serve_charts(certificate: Path) -> Fleet:
    registry = Registry()
    for chart in real_charts():
        registry.publish(chart)
    return Fleet(registry, f"127.0.0.1:{serve(registry.answer, certificate)}")


def compare(options: argparse.Namespace, folder: Path) -> None:
    certificate, repo = write_certificate(folder), Repo(folder / "fleet")
    fleet = serve_charts(certificate)
    with gitea.throw_away() as server:
        forge = Forge(server, certificate)
        repo.commit(fleet.write(f"https://{forge.host}/{REPOSITORY}.git"))
        forge.host_repository(repo)
        konflate = Path(os.environ["KONFLATE"]).absolute()
        tools = Tools(
            konflate, forge, repo, certificate, fleet.registry_host, not options.no_warming
        )
        print("| " + " | ".join(COLUMNS) + " |\n" + "| --- " * len(COLUMNS) + "|")
        for name in options.changes or CHANGES:
            print_rows(name, measure(name, tools, folder / name, options.cold_command))
    print(f"\nThe ratio is of wall time, to konflate's. Load average: {os.getloadavg()[1]:.1f}")


def only_serve(folder: Path) -> None:
    certificate, repo = write_certificate(folder), Repo(folder / "fleet")
    repo.commit(serve_charts(certificate).write(URL))
    for name, change in CHANGES.items():
        for turn, value in enumerate(change.values):
            change.commit(repo, f"{name}-{turn}", value)
    repo.git("switch", "main")
    settings = f"SSL_CERT_FILE={certificate} CI_BOT_SOURCES_CHECK_IMAGES=false"
    print(f"{settings} ci-bot check {repo.path} --base main --head image-0", flush=True)
    signal.pause()


def leave_the_network() -> None:
    """The fleet names real hosts, and konflate listens on every address."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return
    for program in (ETCD, GITEA, HELM, KUBE_APISERVER, KUSTOMIZE, VALKEY):
        program.path()
    as_a_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable]
    os.execvp("unshare", ["unshare", "--net", *as_a_user, *with_loopback, *sys.orig_argv[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="*", help=f"some of {', '.join(CHANGES)}")
    parser.add_argument("--cold-command", action="store_true", help="also time a cold `check`")
    parser.add_argument("--no-warming", action="store_true", help="set `warm_cache: false`")
    parser.add_argument("--keep", type=Path, help="a new folder for the fleet, logs and reports")
    parser.add_argument(
        "--serve", action="store_true", help="to profile: only write the fleet and serve its charts"
    )
    options = parser.parse_args()
    if unknown := set(options.changes) - set(CHANGES):
        parser.error(f"There is no change {min(unknown)}. There are {', '.join(CHANGES)}.")
    if not options.serve:
        if not os.path.isfile(os.environ.get("KONFLATE", "")):
            parser.error("KONFLATE must name a konflate program.")
        leave_the_network()
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as scratch:
        folder = (options.keep or Path(scratch, "run")).absolute()
        folder.mkdir()
        if options.serve:
            only_serve(folder)
        else:
            compare(options, folder)


main()
