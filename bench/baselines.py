"""What plain kustomize and flux-local need for the same fleet."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from bench.timing import timed
from ci_bot.core.folders import data_folder
from ci_bot.core.tools.programs import FLUX, HELM, KUSTOMIZE, Program

FLUX_LOCAL = "flux-local==8.4.0"
PYTHON = Program("python3.13", "python", "3.13.16")


def every_overlay(repo):
    """A"""
    overlays = [folder for folder in repo.path.glob("apps/*/*") if folder.name != "base"]
    commands = [[KUSTOMIZE.path(), "build", each] for each in overlays]
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(subprocess.check_output, commands))
    return time.perf_counter() - started


def flux_local(repo):
    """F"""
    program = installed_flux_local()
    folders = [str(each.path().parent) for each in (KUSTOMIZE, FLUX, HELM)]
    environment = {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "KUBECONFIG": os.devnull,
    }
    command = [program, "diff", "ks", "-A", "--path", "clusters/dev-00", "--branch-orig", "main"]
    repo.git("switch", "one-overlay")
    try:
        return timed(command, repo.path, environment)[0]
    finally:
        repo.git("switch", "main")


def installed_flux_local():
    folder = data_folder() / "bench" / FLUX_LOCAL
    if not (folder / "bin/flux-local").exists():
        subprocess.run([PYTHON.path(), "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", FLUX_LOCAL], check=True)
    return folder / "bin/flux-local"
