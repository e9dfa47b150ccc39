"""No field that names a file reaches a canary outside the repository."""

import json
import os

import pytest

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.review.pipeline import review
from tests.support.charts import greeter, own_chart, release, under
from tests.support.repos import config_map, dump, flux_kustomization, kustomization
from tests.support.reviews import QUICK, fleet, loud, objects, reviewed

CANARY = "tweety"
BASE = fleet() | {
    "apps/kustomization.yaml": kustomization("web.yaml"),
    "apps/web.yaml": config_map("web", colour="blue"),
}
WEB = {"kind": "ConfigMap", "name": "web"}
WAYS = {"absolute": "{}", "climbing": "../" * 20 + "{}"}


def builtin(kind, **fields):
    return {"apiVersion": "builtin", "kind": kind, "metadata": {"name": "x"}, **fields}


def fields_naming(path, folder):
    lists = "resources bases crds configurations patchesStrategicMerge generators transformers"
    yield from ({name: [path]} for name in (*lists.split(), "validators"))
    yield from ({name: [folder]} for name in ("resources", "components", "transformers"))
    yield from ({name: [{"path": path}]} for name in ("patches", "replacements"))
    yield {"patchesJson6902": [{"path": path, "target": WEB}]}
    yield {"openapi": {"path": path}}
    for name in ("configMapGenerator", "secretGenerator"):
        for source in ({"files": [path]}, {"files": [f"a={path}"]}, {"envs": [path]}):
            yield {name: [{"name": "x", **source}]}
    yield {"configMapGenerator": [{"name": "x", "env": path}]}
    yield {"CONFIGMAPGENERATOR": [{"name": "x", "fileſ": [path]}]}
    # These look like YAML, but kustomize tries them as paths.
    for start in ("{/", "a: b\n#/"):
        for name in ("resources", "patchesStrategicMerge", "transformers"):
            yield {name: [start + "../" * 20 + path]}


def plugins_naming(path):
    generator = builtin("ConfigMapGenerator", files=[path])
    yield "generators", generator
    yield "generators", builtin("SecretGenerator", envs=[path])
    yield "generators", builtin("ConfigMapGenerator", FILEſ=[path])
    yield "generators", builtin("ConfigMapGenerator", files=[path], FILES=[])
    inner = {"apiVersion": "v1", "kind": "List", "items": [generator]}
    yield "generators", inner | {"items": [inner]}
    yield "transformers", builtin("PatchTransformer", path=path)
    yield "transformers", builtin("PatchJson6902Transformer", path=path, target=WEB)
    yield "transformers", builtin("PatchStrategicMergeTransformer", paths=[path])
    yield "transformers", builtin("ReplacementTransformer", replacements=[{"Path": path}])
    yield "transformers", builtin("ValueAddTransformer", targetFilePath=path)


def changes_naming(path, folder):
    for fields in fields_naming(path, folder):
        yield {"apps/kustomization.yaml": kustomization("web.yaml", **fields)}
    for name, config in plugins_naming(path):
        yield {"apps/kustomization.yaml": kustomization("web.yaml", **{name: [dump(config)]})}
        yield {
            "apps/kustomization.yaml": kustomization("web.yaml", **{name: ["plugin.yaml"]}),
            "apps/plugin.yaml": dump(config),
        }
    patch = [{"op": "add", "path": "/files", "value": [path]}]
    yield {
        "apps/kustomization.yaml": kustomization("web.yaml", generators=["plugin"]),
        "apps/plugin/kustomization.yaml": kustomization(
            "plugin.yaml", patches=[{"patch": dump(patch), "target": {"name": "x"}}]
        ),
        "apps/plugin/plugin.yaml": dump(builtin("ConfigMapGenerator")),
    }
    yield {"clusters/prod/apps.yaml": flux_kustomization("apps", folder)}
    yield {"clusters/prod/apps.yaml": flux_kustomization("apps", "./apps", components=[folder])}


@pytest.fixture
def canary(tmp_path, monkeypatch):
    """A folder of files. Afterwards none may have been read, as their access times tell."""
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "outside"
    folder.mkdir()
    contents = {
        "file.yaml": config_map("web", colour=CANARY),
        "kustomization.yaml": kustomization("file.yaml"),
        "schema.json": json.dumps({"required": [CANARY]}),
        **{path: text for path, text in greeter(CANARY).items() if "/" not in path},
    }
    for name, text in contents.items():
        (folder / name).write_text(text)
        os.utime(folder / name, (0, 1))
    return folder


def assert_untouched(canary, said, change):
    assert CANARY not in said, change
    assert [file.name for file in canary.iterdir() if file.stat().st_atime] == [], change


def outcome(base, change):
    """Whether the change is stopped, and all that is said about it."""
    try:
        report = reviewed(base, change)
    except CiBotError as refusal:
        return True, str(refusal)
    return report.verdict == "fail", repr(report)


@pytest.mark.usefixtures("unconfined")
def test_without_the_path_checks_the_canary_is_read(canary, monkeypatch):
    monkeypatch.setattr(Reference, "leaves_artifact", False)
    change = {"apps/kustomization.yaml": kustomization(str(canary / "file.yaml"))}

    built = objects(BASE | change)

    assert built["ConfigMap/default/web"]["data"] == {"colour": CANARY}
    if not (canary / "file.yaml").stat().st_atime:
        pytest.skip("this file system keeps no access times, so only output shows a read")


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_build_cannot_leave_the_repository(canary, way):
    for change in changes_naming(way.format(canary / "file.yaml"), way.format(canary)):
        stopped, said = outcome(BASE, change)

        assert_untouched(canary, said, change)
        assert stopped, change


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_chart_cannot_leave_the_repository(canary, way):
    folder, file = way.format(canary), way.format(canary / "values.yaml")
    dependency = {"name": "web", "version": "1.0.0", "repository": f"file://{folder}"}
    reading = config_map("x", a="HERE").replace("HERE", f'{{{{ .Files.Get "{file}" | quote }}}}')
    changes = [
        {"apps/web.yaml": release(chart={"chart": folder})},
        {"apps/web.yaml": release(chart={"valuesFiles": [file]})},
        under("charts/web", greeter(dependencies=[dependency])),
        {"charts/web/templates/read.yaml": reading},
        *(
            {"charts/web/values.schema.json": json.dumps({key: start + f"{folder}/schema.json"})}
            for key, start in (("$ref", "file://"), ("$ref", ""), ("$schema", "file://"))
        ),
    ]
    for change in changes:
        assert_untouched(canary, outcome(own_chart(), change)[1], change)


@pytest.mark.usefixtures("unconfined")
def test_no_symbolic_link_is_followed(canary, repo):
    repo.commit(own_chart() | {"apps/kustomization.yaml": kustomization("web.yaml")})
    links = {
        "apps/file.yaml": "file.yaml",
        "apps/folder": "",
        "linked": "",
        "charts/web/values.schema.json": "schema.json",
        "charts/web/templates/file.yaml": "file.yaml",
        "charts/web/charts": "",
        ".ci-bot.yaml": "file.yaml",
        ".sourceignore": "file.yaml",
    }
    for link, target in links.items():
        (repo.path / link).symlink_to(canary / target)
    linked = repo.commit({})
    generator = [{"name": "x", "files": ["folder/file.yaml"]}]
    changes = [
        {"apps/kustomization.yaml": kustomization("file.yaml")},
        {"apps/kustomization.yaml": kustomization("folder")},
        {"apps/kustomization.yaml": kustomization(configMapGenerator=generator)},
        {"clusters/prod/apps.yaml": flux_kustomization("apps", "./linked")},
    ]
    heads = [linked, *map(repo.commit, changes)]

    with open_repository(repo.path) as repository:
        for head in heads:
            report = review(compare(repository, f"{linked}^", head), QUICK)

            assert_untouched(canary, repr(report), head)
            assert head == linked or report.verdict == "fail"


@pytest.mark.usefixtures("either_way")
def test_no_field_makes_kustomize_connect(canary, listener):
    for change in changes_naming(f"http://{listener}/a.yaml", f"http://{listener}/team/a.git"):
        if "../" not in str(change):
            stopped, said = outcome(BASE, change)

            assert stopped or "unchecked=True" in said, change


@pytest.mark.usefixtures("landlock")
def test_a_charts_schema_cannot_make_helm_connect(listener):
    schema = json.dumps({"$ref": f"http://{listener}/schema.json"})

    assert loud(reviewed(own_chart(), {"charts/web/values.schema.json": schema})) == []
