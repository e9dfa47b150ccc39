"""python -m conformance"""

import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.review.pipeline import Options
from conformance import cases, recordings, workers
from conformance.hosts import Hosts
from conformance.judge import BREACHES, as_case, judged
from conformance.kubernetes import RigError
from conformance.recordings import Recording
from conformance.rig import Rig
from conformance.search import COPIES, FLEETS, STEPS, History, try_batch
from tests.support.cases import FOLDER, Case

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_controllers = click.option(
    "--controllers", type=_FOLDER, required=True, help="Flux's programs, with their CRDs in crds/."
)
_charts = click.option("--charts", type=_FOLDER, help="Archives of podinfo and app-template.")
_results = click.option("--results", type=Path, required=True, help="A folder for the trials.")
_rigs = click.option("--rigs", default=3, help="How many clusters run side by side.")


@click.group()
def main() -> None:
    """Holds ci-bot to what Flux's own controllers do."""


@main.command()
@_controllers
@_rigs
@click.option("--again", is_flag=True, help="Also the cases whose recording is up to date.")
@click.option("--to", type=Path, default=recordings.FILE, help="The file of recordings.")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def record(controllers: Path, rigs: int, again: bool, to: Path, paths: tuple[Path, ...]) -> None:
    """Record the cases that have no recording, or have changed since."""
    files = [
        f for p in paths or [FOLDER] for f in (sorted(p.rglob("*.txtar")) if p.is_dir() else [p])
    ]
    unjudged = recordings.limits("unjudged")
    known = {name: each for name, each in recordings.load(to).items() if name not in unjudged}
    if not paths:
        known = {file.stem: known[file.stem] for file in files if file.stem in known}
    due = {}
    for file in files:
        case = Case.read(file)
        digest = recordings.digest(case.header, case.files)
        is_current = case.name in known and known[case.name].digest == digest
        if case.name not in unjudged and (again or not is_current):
            due[case.name] = str(file)
    recordings.save(known, to)
    for line in workers.answers(["recorder", str(controllers)], list(due.values()), rigs):
        recording = Recording.from_line(line)
        known[recording.case] = recording
        recordings.save(known, to)
        del due[recording.case]
        click.echo(line, nl=False)
    if due:
        raise click.ClickException(f"Not recorded: {', '.join(due)}")


@main.command()
@_controllers
@_charts
@_results
@_rigs
@click.option("--edits", default=1000, help="Rounded up to whole batches.")
@click.option("--seed", default=1)
def search(
    controllers: Path, charts: Path | None, results: Path, rigs: int, edits: int, seed: int
) -> None:
    """Merge seeded edits into real Flux, and keep what it did. A batch is tried only once."""
    fleets = sorted(each.stem for each in FLEETS.iterdir() if charts or each.stem != "charts")
    batches = range(-(-edits // (COPIES * STEPS)))
    names = [f"{fleets[number % len(fleets)]}-{seed}-{number}" for number in batches]
    results.mkdir(parents=True, exist_ok=True)
    due = [name for name in names if not (results / f"{name}.jsonl").exists()]
    searcher = ["searcher", str(controllers), *_archives(charts)]
    # Each batch gets a new cluster: after one, a cluster does not always come to rest.
    waves = [due[start : start + rigs] for start in range(0, len(due), rigs)]
    for lines in (each for wave in waves for each in workers.answers(searcher, wave, rigs)):
        name = History.from_line(lines.partition("\n")[0]).name.rpartition("-")[0]
        (results / f"{name}.jsonl").write_text(lines)
        due.remove(name)
        click.echo(f"{name}: {COPIES * STEPS} edits")
    if due:
        raise click.ClickException(f"Not tried: {', '.join(due)}")


@main.command()
@_charts
@_results
@click.argument("patterns", nargs=-1)
def judge(charts: Path | None, results: Path, patterns: tuple[str, ...]) -> None:
    """Review the edits that were kept, or those of histories such as 'plain-1-*'."""
    histories = [
        history
        for history in _histories(results)
        if any(Path(history.name).match(each) for each in patterns or ["*"])
    ]
    counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    jobs = [history.as_line().rstrip() for history in histories]
    with (results / "judged.log").open("w", buffering=1) as log:
        for line in workers.answers(["reviewer", *_archives(charts)], jobs, 1):
            print(line, file=log)
            trial = json.loads(line)
            counts[trial["builds"]][trial["result"]] += 1
            if trial["breaches"]:
                click.echo(f"{trial['trial']}: {trial['edit']}\n    {trial['breaches'][0]}")
    total = counts[True] + counts[False]
    click.echo(f"{'':28}  builds  does not")
    for result in sorted(total):
        click.echo(f"{result:28}{counts[True][result]:8}{counts[False][result]:10}")
    if total.total() < sum(len(each.steps) for each in histories) or not histories:
        raise click.ClickException(f"Only {total.total()} edits were reviewed.")
    sys.exit(any(total[each] for each in BREACHES.values()))


@main.command()
@_results
@click.argument("trial")
def show(results: Path, trial: str) -> None:
    """Print a trial, such as plain-1-1-12.3, as a case."""
    name, _, step = trial.partition(".")
    history = next((each for each in _histories(results) if each.name == name), None)
    if not history or step not in map(str, range(1, len(history.steps) + 1)):
        raise click.ClickException(f"{results} has no trial {trial}.")
    click.echo(as_case(history, int(step)), nl=False)


def _archives(charts: Path | None) -> list[str]:
    return sorted(map(str, charts.glob("*.tgz"))) if charts else []


def _histories(results: Path) -> Iterator[History]:
    for file in sorted(results.glob("*.jsonl")):
        yield from map(History.from_line, file.read_text().splitlines())


@main.command(hidden=True)
@click.argument("controllers", type=Path)
@click.argument("charts", nargs=-1, type=Path)
def searcher(controllers: Path, charts: tuple[Path, ...]) -> None:
    rig = Rig(controllers, Path(tempfile.gettempdir()))
    rig.hosts.publish(list(charts))
    for job in workers.jobs():
        try:
            workers.answer(["".join(each.as_line() for each in try_batch(rig, job, list(charts)))])
        except RigError as error:
            print(f"{job}: {error}", file=sys.stderr)
            workers.answer([])


@main.command(hidden=True)
@click.argument("charts", nargs=-1, type=Path)
def reviewer(charts: tuple[Path, ...]) -> None:
    folder = Path(tempfile.gettempdir())
    os.environ |= {
        "CI_BOT_CACHE_DIR": str(folder / "cache"),
        "CI_BOT_SOURCES_CHECK_IMAGES": "false",
    }
    Hosts(folder).publish(list(charts))
    with ApiServer() as server:
        options = Options(apiserver=server, sources=for_the_command_line(offline=False))
        for job in workers.jobs():
            workers.answer([json.dumps(each) for each in judged(History.from_line(job), options)])


@main.command(hidden=True)
@click.argument("controllers", type=Path)
def recorder(controllers: Path) -> None:
    rig = Rig(controllers, Path(tempfile.gettempdir()))
    for job in workers.jobs():
        try:
            workers.answer([cases.record(rig, Path(job)).as_line()])
        except RigError as error:
            print(f"{job}: {error}", file=sys.stderr)
            workers.answer([])


main()
