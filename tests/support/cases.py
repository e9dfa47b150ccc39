"""Small merge requests with their right answers. The format is in tests/cases/README.md."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.repos import Repo, bootstrap, secret

FOLDER = Path(__file__).parent.parent / "cases"
# It looks like a password, and no report may hold it.
CANARY = "Canary4Vt8kLm2"


@dataclass
class Case:
    name: str
    header: dict
    files: dict

    @classmethod
    def read(cls, path):
        header, *rest = re.split(r"^-- (\S.*) --\n", path.read_bytes().decode(), flags=re.M)
        return cls(path.stem, yaml.safe_load(header), dict(zip(rest[::2], rest[1::2], strict=True)))

    @classmethod
    def all(cls):
        return [cls.read(path) for path in sorted(FOLDER.glob("*.txtar"))]

    def side(self, side):
        prefix = f"{side}/"
        return {n.removeprefix(prefix): t for n, t in self.files.items() if n.startswith(prefix)}

    def unpack(self, path):
        """Commit base/ on `main`, then head/ on the checked-out branch `change`."""
        repo = Repo(path)
        clusters = self.header.get("bootstrap", [])
        canary = secret("canary", password=CANARY)
        roots = bootstrap(*clusters) | {f"clusters/{each}/canary.yaml": canary for each in clusters}
        if earlier := self.side("earlier"):
            repo.commit(roots | earlier)
        repo.commit(roots | self.side("base"))
        repo.git("switch", "--create", "change")
        for name in self.header.get("delete", []):
            repo.git("rm", "-r", name)
        repo.commit(self.side("head"))
        return repo


def report_faults(expect, report):
    """Each way in which a JSON report differs from what is expected."""
    findings, wanted = report["findings"], expect.get("findings", [])
    new = [each for each in findings if each["new"]]
    ending = "hold" if report["held"] else report["verdict"]
    if ending not in _any_of(expect["verdict"]):
        yield f"the verdict is {ending}"
    if len(loud := [e for e in new if e["severity"] != "notice"]) > expect.get(
        "at_most", len(loud)
    ):
        yield f"{len(loud)} errors and warnings"
    for want in wanted:
        if not any(_matches(want, got) for got in findings):
            yield f"no finding like {want}"
    for got in new:
        if got["severity"] == "error" and _is_stray(got, wanted):
            yield f"stray error: {got['message']}"
        if expect.get("quiet") and got["severity"] != "notice":
            yield f"unexpected {got['severity']}: {got['message']}"
    changes = {f"{n} {c['action']} {c['object']}" for c in report["changes"] for n in c["clusters"]}
    if "changes" in expect and changes != set(expect["changes"]):
        yield f"the changes are {sorted(changes)}"


def object_id(manifest):
    metadata = manifest["metadata"]
    return "/".join(filter(None, [manifest["kind"], metadata.get("namespace"), metadata["name"]]))


def _any_of(wanted):
    return [wanted] if isinstance(wanted, str) else wanted


def _matches(want, got):
    text = f"{got['message']} {got['hint']} {got['object']}"
    return (
        got["severity"] in _any_of(want["severity"])
        and got["rule"] == want.get("rule", got["rule"])
        and got["new"] == want.get("new", True)
        and set(got["clusters"]) == set(want.get("clusters", got["clusters"]))
        and ("at" not in want or any(_is_at(got, place) for place in want["at"]))
        and all(re.search(str(word), text, re.I) for word in want.get("mentions", []))
    )


def _is_at(finding, place):
    file, _, lines = place.partition(":")
    first, _, last = lines.partition("-")
    return finding["file"] == file and (
        not lines or int(first) <= (finding["line"] or 0) <= int(last or first)
    )


def _is_stray(finding, wanted):
    return not any(
        "error" in _any_of(want["severity"])
        and set(finding["clusters"]) <= set(want.get("clusters", finding["clusters"]))
        and ("at" not in want or finding["file"] in {p.partition(":")[0] for p in want["at"]})
        for want in wanted
    )
