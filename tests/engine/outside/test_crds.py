"""CRDs from charts and from URLs."""

import pytest

from tests.support.charts import change_of, greeter, notices, online, own_chart, release, under
from tests.support.repos import config_map, flux_kustomization, manifest
from tests.support.reviews import changes, fleet, loud, only, reviewed

NAME = "CustomResourceDefinition/things.example.com"


def crd(about="old", **fields):
    filler = {f"f{n}": {"type": "string", "description": f"{about} {n}"} for n in range(30)}
    spec = {"type": "object", "properties": filler | {k: {"type": v} for k, v in fields.items()}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    definition = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    kind, name = NAME.split("/")
    return manifest("apiextensions.k8s.io/v1", kind, name, "", spec=definition)


def thing(**spec):
    return {
        "clusters/prod/things.yaml": flux_kustomization("things", "things"),
        "things/a.yaml": manifest("example.com/v1", "Thing", "a", spec=spec),
    }


def operator(definition, version="1.0.0"):
    return greeter(version=version) | {"crds/thing.yaml": definition}


def test_a_charts_crd_is_the_schema_for_the_cluster():
    base = own_chart(operator(crd(size="integer"))) | thing(size=1)
    [error] = loud(reviewed(base, thing(size="big")))
    assert error.location.file == "things/a.yaml"
    skipping = release(install={"crds": "Skip"}, upgrade={"crds": "Skip"})
    assert not loud(reviewed(base | {"apps/web.yaml": skipping}, thing(size="big")))


def test_an_upgrade_applies_crds_only_if_told_to_and_a_long_diff_is_summarised():
    old, new = crd(size="integer", mode="string"), crd("new", mode="boolean", colour="string")
    bump = under("charts/web", operator(new, "2.0.0"))

    report = reviewed(own_chart(operator(old)) | thing(size=1), bump)
    assert (changes(report), loud(report)) == (set(), [])
    assert "things.example.com" in notices(report, "helm-crds-not-upgraded")[0].message

    base = own_chart(operator(old), upgrade={"crds": "CreateReplace"}) | thing(size=1)
    report = reviewed(base, bump)
    assert [each.object for each in loud(report)] == ["Thing/flux-system/a"]
    change = change_of(report, NAME)
    assert change.diff.split("\n")[1:] == [
        "-v1: spec.size",
        "-v1: spec.mode (type: string)",
        "+v1: spec.mode (type: boolean)",
        "+v1: spec.colour",
    ]
    assert "1 field removed, 1 field changed, 1 field added, 30 descriptions" in change.note


def test_crds_by_url(plain):
    plain.files["/crds.yaml"] = crd(size="integer").encode()
    base = fleet() | thing(size=1) | {"apps/a.yaml": config_map("a")}
    base[".ci-bot.yaml"] = f"crd_urls: [{plain.url}/crds.yaml]"
    online(base, {"apps/a.yaml": config_map("a", key="value")})
    assert not plain.requests
    assert online(base, thing(size="big")).verdict == "fail"

    plain.files.clear()
    [notice] = notices(online(base, thing(size="big")), "schema-not-checked")
    assert "crds.yaml` does not exist" in notice.hint


def running_flux(version):
    spec = {"distribution": {"version": version}}
    text = manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec=spec)
    return {"clusters/prod/flux.yaml": text}


@pytest.mark.parametrize(
    ("flux", "upgrade", "said"),
    [
        ("2.7.x", {}, "will not apply"),
        ("2.8.x", {"serverSideApply": "disabled"}, "will not apply"),
        ("2.8.x", {"serverSideApply": "enabled", "crds": "Skip"}, "will not apply"),
        ("2.8.x", {}, "may not apply"),
        ("2.9.x", {"serverSideApply": "enabled"}, "may not apply"),
        ("2.8.x", {"serverSideApply": "enabled"}, None),
    ],
)
def test_to_create_a_crd_on_the_servers_side_updates_it(flux, upgrade, said):
    """From `applyCRDs` of helm-controller 1.5.5 and 1.6.3, and `Client.Create` of Helm 4.2."""
    base = own_chart(operator(crd()), upgrade=upgrade) | running_flux(flux)

    report = reviewed(base, under("charts/web", operator(crd(size="integer"), "2.0.0")))

    found = notices(report, "helm-crds-not-upgraded")
    assert [said in each.message for each in found] == [True] * bool(said)
    assert changes(report) == (set() if said else {f"prod changed {NAME}"})


def test_objects_meet_the_crd_that_an_upgrade_leaves_in_place():
    base = own_chart(operator(crd(size="integer"))) | thing(size=1) | running_flux("2.7.x")
    bump = under("charts/web", operator(crd(colour="string"), "2.0.0"))

    assert loud(reviewed(base, bump | thing(size=2))) == []
    only(reviewed(base, bump | thing(colour="red")), "helm-crd-too-old")
    only(reviewed(base, bump | thing(shape="round")), "unknown-field")


def test_a_crd_that_may_be_applied_drops_its_stored_version():
    bump = under("charts/web", operator(crd().replace("name: v1", "name: v2"), "2.0.0"))

    only(reviewed(own_chart(operator(crd())), bump), "crd-version-dropped")
    assert loud(reviewed(own_chart(operator(crd())) | running_flux("2.7.x"), bump)) == []
