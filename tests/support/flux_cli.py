"""The real flux binary, as a reference."""

import os
import subprocess
import tempfile
from pathlib import Path

from ci_bot.core.tools.programs import FLUX
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load_all


def flux(*arguments, stdin="", variables=None):
    environment = {"KUBECONFIG": os.devnull, **(variables or {})}
    done = subprocess.run(
        [FLUX.path(), *arguments], input=stdin.encode(), env=environment, capture_output=True
    )
    return (
        done.returncode,
        done.stdout.decode(errors="surrogateescape"),
        done.stderr.decode(errors="replace"),
    )


def flux_build(kustomization, folder, *flags):
    """The objects, or the error as text. It needs no cluster, and skips substituteFrom."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "kustomization.json")
        file.write_text(as_json(kustomization))
        metadata = kustomization["metadata"]
        status, output, error = flux(
            *("build", "kustomization", metadata["name"], "--namespace", metadata["namespace"]),
            *("--dry-run", "--kustomization-file", file, "--path", folder, *flags),
        )
    return error if status else [each for each in load_all(output) if each]
