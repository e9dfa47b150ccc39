"""Changes of one shape in several sizes, to see that cost grows no faster than the input."""

import random

from tests.support.repos import Repo, config_map, flux_kustomization, git_repository

FINDINGS = 500
ROOT = {
    "clusters/prod/flux-system/gotk-sync.yaml": "---\n".join(
        [git_repository(), flux_kustomization("flux-system", "./clusters/prod")]
    ),
    "clusters/prod/apps.yaml": flux_kustomization("apps", "./apps"),
}
_LINE_BYTES = 20
_SERVICE = """\
apiVersion: v1
kind: Service
metadata:
  name: app-{number}
  namespace: default
spec:
  {field}: ClusterIP
  ports: [{{port: 80}}]
"""


def write(folder, before, after):
    """With the branch `change`."""
    repo = Repo(folder)
    repo.commit(ROOT | before)
    repo.git("switch", "--create", "change")
    repo.commit(after)
    repo.git("switch", "main")
    return repo


def edited_config_map(kilobytes):
    """Every tenth line is edited, and lines repeat, which is hardest for a diff."""
    chance = random.Random(kilobytes)
    count = kilobytes * 1000 // _LINE_BYTES
    old = [f"setting = {chance.randrange(count // 4):09}" for _ in range(count)]
    new = [line if number % 10 else f"{line}0" for number, line in enumerate(old)]
    header = config_map("large", text="TEXT").removesuffix("TEXT\n")
    return [
        {"apps/large.yaml": f"{header}|\n" + "".join(f"    {line}\n" for line in lines)}
        for lines in (old, new)
    ]


def misspelt_fields(*, in_one_file):
    """Each is a warning."""
    sides = []
    for field in ("type", "tpye"):
        texts = [_SERVICE.format(number=number, field=field) for number in range(FINDINGS)]
        texts = ["---\n".join(texts)] if in_one_file else texts
        sides.append({f"apps/app-{number}.yaml": text for number, text in enumerate(texts)})
    return sides
