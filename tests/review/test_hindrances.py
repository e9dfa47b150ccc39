"""Green means checked: nothing that gets in the way of a review lets a broken change pass."""

import itertools
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.review.pipeline import Options, review
from tests.support import hosts
from tests.support.charts import from_repository, greeter, source
from tests.support.kubernetes import shared_server
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import Repo, bootstrap, config_map, flux_kustomization, kustomization
from tests.support.reviews import fleet, only, reviewed

ROOT, APPS = "clusters/prod/kustomization.yaml", "apps/kustomization.yaml"
LISTED = {
    ROOT: ["flux-system", "apps.yaml", "other.yaml", "notes.yaml"],
    APPS: ["web.yaml", "data.yaml", "shop.yaml", "settings.yaml", "chart.yaml", "source.yaml"],
}
VARIABLES = {"substitute": {"STAGE": "prod"}}
FLEET = bootstrap("prod") | {
    "clusters/prod/apps.yaml": flux_kustomization("apps", "./apps", postBuild=VARIABLES),
    "clusters/prod/other.yaml": flux_kustomization("other", "./other"),
    "clusters/prod/notes.yaml": config_map("notes"),
    "other/config.yaml": config_map("other"),
    "apps/web.yaml": deployment(),
    "apps/data.yaml": claim("data"),
    "apps/shop.yaml": namespace("shop"),
    "apps/settings.yaml": config_map("settings", stage="${STAGE}"),
    "apps/chart.yaml": from_repository("1.0.0"),
}
BROKEN = {
    "syntax": {"apps/web.yaml": deployment() + "x: [1\n"},
    "schema": {"apps/web.yaml": deployment(replicas="two")},
    "server": {"apps/web.yaml": deployment(selector={"matchLabels": {"app": "other"}})},
    "immutable": {"apps/data.yaml": claim("data").replace("Once", "Many")},
    "substitution": {"apps/web.yaml": deployment(container={"args": ["${LIST[0]}"]})},
    "missing file": {"apps/data.yaml": None},
    "path": {"clusters/prod/other.yaml": flux_kustomization("other", "./othr")},
    "chart version": {"apps/chart.yaml": from_repository("9.0.0")},
    "dependency": {
        "clusters/prod/other.yaml": flux_kustomization(
            "other", "./other", dependsOn=[{"name": "app"}]
        )
    },
}
SOUND = {
    "replicas": {"apps/web.yaml": deployment(replicas=3)},
    "beside": {"other/config.yaml": config_map("other", key="value")},
    "interval": {"clusters/prod/other.yaml": flux_kustomization("other", "./other", interval="1h")},
    "chart": {"apps/chart.yaml": from_repository("1.1.0")},
}
# Each is a commit on main: before the change branches off, or after.
ON_MAIN = {
    "the root does not build": {"clusters/prod/notes.yaml": "kind: [\n"},
    "the root lists a missing file": {"clusters/prod/notes.yaml": None},
    "a child's own file is broken": {
        "clusters/prod/apps.yaml": FLEET["clusters/prod/apps.yaml"] + "x: [\n"
    },
    "a neighbour does not build": {"apps/settings.yaml": config_map("settings") + "x: [\n"},
    "a neighbour fails substitution": {"apps/settings.yaml": config_map("settings", a="${A[0]}")},
    "a neighbour is refused": {"apps/settings.yaml": config_map("Not_A_Name")},
    "an object is there twice": {"apps/settings.yaml": namespace("shop")},
    "an unrelated commit": {"README.md": "A fleet.\n"},
}
REMOTES = {"a remote in the root": ROOT, "a remote beside it": APPS}
PASSING = ("an outage", "a killed kustomize", "a damaged object")
_serial = itertools.count()


@dataclass
class Trial:
    folder: object
    host: hosts.Host
    monkeypatch: pytest.MonkeyPatch
    repo: Repo = field(init=False)

    def prepare(self, change, hindrances, later):
        listed = {file: list(entries) for file, entries in LISTED.items()}
        for name in hindrances & REMOTES.keys():
            listed[REMOTES[name]].append("https://git.example.invalid/base//install?ref=v1")
        files = FLEET | {file: kustomization(*entries) for file, entries in listed.items()}
        files["apps/source.yaml"] = source("HelmRepository", "charts", f"{self.host.url}/charts")
        self.repo = repo = Repo(self.folder)
        repo.commit(files)
        repo.git("branch", "change")
        for name in sorted(hindrances & ON_MAIN.keys()):
            edits = {p: t for p, t in ON_MAIN[name].items() if t or (repo.path / p).exists()}
            repo.commit(edits)
        repo.git("switch", *(["change"] if later else ["--force-create", "change"]))
        # Its own comment keeps each trial's builds out of the cache.
        mark = f"# {next(_serial)}\n"
        repo.commit({path: text and mark + text for path, text in change.items()})

    @contextmanager
    def hindered(self, hindrances):
        with self.monkeypatch.context() as patch:
            self.host.failures_left = 10**6 if "an outage" in hindrances else 0
            if "a killed kustomize" in hindrances:
                (killed := self.folder.parent / f"killed-{next(_serial)}").write_text(
                    "#!/bin/sh\nkill -9 $$\n"
                )
                killed.chmod(0o755)
                patch.setenv(KUSTOMIZE.setting, str(killed))
            blob = self.repo.git("rev-parse", "change:apps/shop.yaml")
            stored = self.folder / ".git/objects" / blob[:2] / blob[2:]
            whole = stored.read_bytes()
            stored.chmod(0o644)
            if "a damaged object" in hindrances:
                stored.write_bytes(zlib.compress(b"blob 2\0{}"))
            yield
            stored.write_bytes(whole)
            self.host.failures_left = 0

    def verdict(self):
        sources = SourceSettings(allow=("http://127.0.0.1:*", "*.invalid"), attempts=1)
        try:
            with open_repository(self.folder) as repository:
                trees = compare(repository, "main", "change")
                report = review(trees, Options(sources=sources, apiserver=shared_server()))
        except CiBotError as error:
            return "could not run", error
        if report.verdict == "fail":
            is_own = any(each.blocks and not each.unchecked for each in report.findings)
            return "error" if is_own else "could not check", report.findings
        assert report.changes, report
        return "pass", report.findings


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with (
        hosts.Host(tmp_path_factory.mktemp("host"), 0) as host,
        pytest.MonkeyPatch.context() as patch,
    ):
        for version in ("1.0.0", "1.1.0"):
            host.publish(greeter(version=version))
        yield lambda: Trial(tmp_path_factory.mktemp("fleet"), host, patch)


lasting = st.sets(st.sampled_from([*ON_MAIN, *REMOTES]), max_size=2)
passing = st.sets(st.sampled_from(PASSING), max_size=1)


@settings(max_examples=35)
@given(st.sampled_from(sorted(BROKEN)), lasting, passing, st.booleans())
def test_a_broken_change_never_passes(trial, name, lasting, passing, later):
    run = trial()
    run.prepare(BROKEN[name], lasting, later)
    with run.hindered(passing):
        verdict, findings = run.verdict()
    # Git cannot show that a dependency is missing while a remote base may hold it.
    if name == "dependency" and lasting & REMOTES.keys() and verdict == "pass":
        assert "dependency-not-checked" in [each.rule for each in findings]
    else:
        assert verdict != "pass", findings


@settings(max_examples=20)
@given(st.sampled_from(sorted(SOUND)), lasting, passing, st.booleans())
def test_a_sound_change_passes_once_a_passing_fault_has_gone(trial, name, lasting, passing, later):
    run = trial()
    run.prepare(SOUND[name], lasting, later)
    if passing:
        with run.hindered(passing):
            verdict, findings = run.verdict()
        assert verdict != "error", findings
    verdict, findings = run.verdict()
    assert verdict == "pass", findings


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"apps/data.yaml": claim("other")}, "could-not-check"),
        ({"clusters/prod/apps.yaml": None}, "prunes-kustomization"),
    ],
)
def test_a_kustomization_whose_spec_was_refused_still_runs(change, rule):
    base = fleet() | {"apps/data.yaml": claim("data")}
    base["clusters/prod/apps.yaml"] = base["clusters/prod/apps.yaml"].replace("Ref:", "Refs:")

    found = only(reviewed(base, change), rule)

    assert found.blocks or found.holds
