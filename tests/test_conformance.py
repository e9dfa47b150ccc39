"""The recordings of real Flux. tests/test_cases.py holds each case's report to them."""

from random import Random

import pytest

from conformance.edits import edited
from conformance.installation import APPLIER, HELM, WATCHER, installation, roots
from conformance.recordings import Outcome, Recording, digest, limits, load
from conformance.rules import breaches
from conformance.search import FLEETS
from tests.support.cases import FOLDER, Case

WEB, CLAIM = "Deployment/shop/web", "PersistentVolumeClaim/shop/data"
FAILS = {"Kustomization/flux-system/apps": "dry-run failed"}


def test_every_case_has_a_recording_or_a_reason():
    digests = {case.name: digest(case.header, case.files) for case in Case.all()}
    recorded = {name for name, each in load().items() if each.digest == digests.get(name)}

    assert digests.keys() - recorded == limits("unjudged").keys(), "see docs/conformance.md"
    assert len(recorded) >= 0.85 * len(digests)


def report(ending="pass", *changes, rule="unknown-field", cluster="prod"):
    error = {"new": True, "severity": "error", "rule": rule, "message": "", "clusters": [cluster]}
    return {
        "verdict": "pass" if ending == "pass" else "fail",
        "held": ending == "hold",
        "findings": [error] if ending == "fail" else [],
        "changes": [{"action": a, "object": name, "clusters": [cluster]} for a, name in changes],
    }


@pytest.mark.parametrize(
    ("outcome", "said", "broken"),
    [
        (Outcome(), report(), ""),
        (Outcome(failing=FAILS), report(), "1"),
        (Outcome(failing=FAILS), report("hold"), ""),
        (Outcome(failing=FAILS), report("fail"), ""),
        (Outcome(failing=FAILS, failing_before=FAILS), report(), ""),
        (Outcome(deleted=[CLAIM], lost=[CLAIM]), report("pass", ("removed", CLAIM)), "1"),
        (Outcome(deleted=[CLAIM], lost=[CLAIM]), report("hold", ("removed", CLAIM)), ""),
        (Outcome(), report("fail"), "2"),
        (Outcome(events=FAILS), report("fail"), "2"),
        (Outcome(), report("fail", cluster="staging"), ""),
        (Outcome(), report("fail", rule="container-cannot-start"), ""),
        (Outcome(changed=[WEB]), report(), "3"),
        (Outcome(changed=[WEB]), report("pass", ("changed", WEB), cluster="staging"), "3"),
        (Outcome(deleted=[WEB]), report("hold", ("orphaned", WEB)), "3"),
        (Outcome(), report("pass", ("removed", WEB)), "3"),
        (Outcome(), report("pass", ("orphaned", WEB)), ""),
        (Outcome(recreated=[WEB]), report("pass", ("changed", WEB)), ""),
    ],
)
def test_the_three_rules(outcome, said, broken):
    found = breaches(Recording("case", "", {"prod": outcome}), said)
    assert "".join(each[0] for each in found) == broken


def controllers(name):
    files = Case.read(FOLDER / f"{name}.txtar").side("base")
    return installation(files, "prod", roots(files, {})["prod"])


def test_the_controllers_get_the_flags_that_git_shows():
    locked = controllers("helm-source-in-another-namespace-under-lockdown")
    patched = controllers("helm-digest-tracking-switched-off")

    assert "--no-cross-namespace-refs=true" in locked[HELM]
    assert patched[HELM] == ["--feature-gates=DisableChartDigestTracking=true"]
    assert patched[APPLIER] == ["--feature-gates=StrictPostBuildSubstitutions=false"]
    assert WATCHER not in patched
    assert WATCHER in controllers("generator-merge-stops-at-folders")


@pytest.mark.parametrize("fleet", sorted(FLEETS.iterdir()), ids=lambda path: path.stem)
def test_a_seed_decides_the_edits(fleet):
    files = Case.read(fleet).side("base")
    first, again = ([edited(files, Random(seed), {}) for seed in range(60)] for _ in range(2))

    assert first == again
    assert all(tree != files for tree, _ in first)
    kinds = {words.partition(":")[0] for _, words in first}
    assert kinds >= {"slip", "value", "addition", "rename", "deletion", "move", "copy"}
