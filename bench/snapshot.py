"""Prints the figures of docs/snapshots.md: `python -m bench.snapshot`."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench import helm_fleet
from bench.timing import EVERYTHING, merging
from ci_bot.kube.schemas.catalog import flux_crds
from tests.support.clusters import running
from tests.support.objects import namespace
from tests.support.repos import config_map, git, manifest, secret

CRDS, NAMESPACES, RUNS = 300, 200, 15
CLUSTERS = ("site-00", "site-01")
CHANGES = ("image", "custom-resource")


def crds():
    """Flux's own under other groups, and every fifteenth with a thousand fields."""
    groups = (f"{each}.toolkit.fluxcd.io" for each in ("source", "kustomize", "helm", "image"))
    models = [crd for group in groups for crd in flux_crds(group).values()]
    large = helm_fleet.fields((("part", 10), ("group", 10), ("field", 10)))
    for number in range(CRDS):
        group, model = f"group-{number}.example.com", models[number % len(models)]
        if number % 15 == 0:
            yield helm_fleet.CRD.format(number=0, group=group) + large
        else:
            name = f"{model['spec']['names']['plural']}.{group}"
            yield model | {"metadata": {"name": name}, "spec": model["spec"] | {"group": group}}


def namespaces():
    for name in (f"app-{number:03}" for number in range(NAMESPACES)):
        yield namespace(name)
        for each in (f"part-{number}" for number in range(5)):
            yield secret(each, name, username="", password="")
            yield config_map(each, name)
            yield manifest("v1", "ServiceAccount", each, name)


def ci_bot(folder, cache, *arguments):
    """Its CPU seconds, with those of the programs that it waits for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "ci_bot", *arguments, "--offline"]
    environment = os.environ | {"CI_BOT_CACHE_DIR": str(cache)}
    subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_snapshots(plain, scratch):
    """A copy of the fleet that has them on every branch."""
    folder = shutil.copytree(plain, scratch / "with")
    with running(scratch, "large") as clusters:
        cluster = clusters["large"]
        cluster.install("snapshot.yaml", "snapshot-secrets.yaml")
        cluster.apply(*namespaces(), *crds())
        access = cluster.kubeconfig("ci-bot-snapshot")
        for name in CLUSTERS:
            ci_bot(
                folder, scratch / "taking", "snapshot", "--cluster", name, "--kubeconfig", access
            )
    git(folder, "add", ".ci-bot")
    git(folder, "commit", "-m", "Snapshots")
    for branch in CHANGES:
        git(folder, "rebase", "main", branch)
    git(folder, "switch", "main")
    return folder


def compare(folders, scratch):
    """In turns, so that load meets both alike. Each run's cache has not seen the change."""
    cache = scratch / "cache"
    for each in folders:
        ci_bot(each, f"{each}-warm", "check", "--no-apiserver", *EVERYTHING)
    for branch in CHANGES:
        seconds = {each: [] for each in folders}
        for each in folders * RUNS:
            shutil.rmtree(cache, ignore_errors=True)
            shutil.copytree(f"{each}-warm", cache, copy_function=os.link)
            seconds[each].append(ci_bot(each, cache, "check", "--no-apiserver", *merging(branch)))
        without, having = map(median, seconds.values())
        print(f"{branch}: {without:.3f} s to {having:.3f} s, {having / without - 1:+.1%}")


def main():
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as name:
        scratch = Path(name)
        plain = helm_fleet.write(scratch / "without").path
        folder = with_snapshots(plain, scratch)
        files = list((folder / ".ci-bot/clusters" / CLUSTERS[0]).rglob("*.json"))
        print(f"{len(files)} files, {sum(each.stat().st_size for each in files) / 1e6:.1f} MB")
        compare([plain, folder], scratch)


if __name__ == "__main__":
    main()
