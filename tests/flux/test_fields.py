"""docs/fields.md accounts for every field of every Flux CRD."""

import re
from pathlib import Path

from ci_bot.core.objects import value_at
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.flux_releases import NEWEST, crd_of
from tests.support.repos import config_map
from tests.support.reviews import fleet, objects

PAGE = Path(__file__).parents[2] / "docs" / "fields.md"
CRDS = dict(map(reversed, map(catalog.defined_kind, catalog._load("flux")["crds"].values())))


def documented():
    """The fields of each row, by its kind and the field that holds them."""
    rows = re.findall(r"^\| ([A-Z]\w+) (?:`([\w.]+)` )?\|(.*)", PAGE.read_text(), re.M)
    return {(kind, holder): sorted(re.findall(r"`(\w+)`", cells)) for kind, holder, cells in rows}


def served(kind, holder):
    fields = set()
    for version in crd_of(CRDS[kind], kind, NEWEST)["spec"]["versions"]:
        schema = value_at(version, "schema", "openAPIV3Schema")
        for step in filter(None, ["spec", *holder.split(".")]):
            schema = schema["properties"][step]
            schema = schema.get("items", schema)
        fields |= schema["properties"].keys()
    return sorted(fields)


def test_each_field_is_in_exactly_one_column():
    table = documented()
    rows = table.keys() | {(kind, "") for kind in CRDS}

    assert table == {row: served(*row) for row in rows}, "read the controller, and edit the page"


def test_the_build_fields_of_flux_2_9():
    files = fleet(buildMetadata=["originAnnotations"], postBuild={"substituteStrategy": "Always"})
    files["apps/a.yaml"] = config_map("a", colour="${COLOUR:=red}")

    made = objects(files)["ConfigMap/default/a"]

    assert made["data"] == {"colour": "red"}
    assert made["metadata"]["annotations"] == {"config.kubernetes.io/origin": "path: a.yaml\n"}
