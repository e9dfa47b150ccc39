"""Whatever makes builds quick leaves their bytes as plain kustomize prints them."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bench import fleet as synthetic
from ci_bot.core.git.tree import Tree
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.engine.builds import builder
from tests.support.repos import config_map, dump, kustomization
from tests.support.reviews import QUICK, reviewed

DEFINITIONS = json.loads(Path(builder.__file__).with_name("merge_schema.json").read_text())[
    "definitions"
]


def same_as_plain(files, folder, repo):
    repo.write(files)
    plain = subprocess.run(
        [KUSTOMIZE.path(), "build", repo.path / folder], capture_output=True, text=True, check=True
    )
    with QUICK.context() as context:
        plan = context.plan(context.artifact(Tree.of(files)), {"path": folder})
        assert builder.files_for(plan)
        documents = context.builder.build(plan).documents
    assert "---\n".join(each.text for each in documents) == plain.stdout
    return plain.stdout


def filled(schema, word, depth=0):
    """An object with one item in each list of the schema. Lists that merge end up with two."""
    if "$ref" in schema:
        return filled(DEFINITIONS[schema["$ref"].rpartition("/")[2]], word, depth + 1)
    if "items" in schema:
        keys = schema.get("x-kubernetes-list-map-keys") or [
            schema.get("x-kubernetes-patch-merge-key", "name")
        ]
        item = filled(schema["items"], word, depth)
        return [item | dict.fromkeys(keys, word) if isinstance(item, dict) else item]
    if schema.get("type") == "string":
        return word
    inner = schema.get("properties", {}) if depth < 7 else {}
    return {name: filled(each, word, depth) for name, each in inner.items()} | {"unlisted": [word]}


def test_every_kind_merges_as_with_the_whole_schema(repo):
    def objects(word):
        for number, schema in enumerate(DEFINITIONS.values()):
            for kind in schema.get("x-kubernetes-group-version-kind", [])[:1]:
                data = filled(schema, word)
                if not kind["kind"].endswith("List"):
                    metadata = data.get("metadata", {}) | {"name": f"n{number}"}
                    version = f"{kind['group']}/{kind['version']}".lstrip("/")
                    yield data | {"apiVersion": version, "kind": kind["kind"], "metadata": metadata}

    files = {
        "kustomization.yaml": kustomization(
            "objects.yaml", namespace="a", patches=[{"path": "patch.yaml"}]
        ),
        "objects.yaml": dump(*objects("old")),
        "patch.yaml": dump(*objects("new")),
    }

    assert same_as_plain(files, "", repo).count("name: old") > 50


@pytest.mark.parametrize("environment", synthetic.ENVIRONMENTS)
def test_the_synthetic_fleet_builds_as_with_plain_kustomize(environment, repo):
    same_as_plain(synthetic.fleet(4, 1), f"apps/app-000/{environment}", repo)


@pytest.mark.parametrize("branch", ["one-cluster", "everything"])
def test_a_cached_review_equals_an_uncached_one(branch, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))
    files = synthetic.fleet(2, 2)
    name, old, new = synthetic.BRANCHES[branch]

    cold, warm = (reviewed(files, {name: files[name].replace(old, new)}) for _ in range(2))

    assert cold.changes
    assert replace(cold, seconds=0) == replace(warm, seconds=0)


def test_a_build_whose_shared_part_was_evicted_runs_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))
    tree = Tree.of({"app/a.yaml": config_map("large", text="é" * 10_000)})

    def built():
        with QUICK.context() as context:
            plan = context.plan(context.artifact(tree), {"path": "app"})
            return [
                each.text for each in context.builder.build(plan).documents
            ], context.builder.ran

    texts, _ = built()
    assert built() == (texts, [])
    [part] = tmp_path.glob("entries/parts-*/*")
    part.unlink()
    assert built() == (texts, ["app"])
