import pytest

from tests.support.charts import change_of, notices
from tests.support.objects import claim, deployment
from tests.support.repos import config_map, flux_kustomization, manifest
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed

API, SET = "fluxcd.controlplane.io/v1", "apps/set.yaml"


def tenants(inputs="[{name: a, colour: red}]", extra=""):
    return f"""apiVersion: {API}
kind: ResourceSet
metadata: {{name: tenants, namespace: flux-system}}
spec:
  inputs: {inputs}
  {extra}
  resourcesTemplate: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {{name: << inputs.name >>-variables, namespace: flux-system}}
    data:
      COLOUR: << inputs.colour >>
  resources:
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {{name: << inputs.name >>, namespace: flux-system}}
      spec:
        interval: 10m
        path: ./tenant
        prune: true
        targetNamespace: << inputs.name >>
        sourceRef: {{kind: GitRepository, name: flux-system}}
        postBuild:
          substituteFrom: [{{kind: ConfigMap, name: << inputs.name >>-variables}}]
"""


BASE = fleet() | {SET: tenants(), "tenant/a.yaml": config_map("app", colour="${COLOUR}")}


def test_what_a_set_creates_is_walked():
    report = reviewed(BASE, {"tenant/a.yaml": config_map("app", colour="dark ${COLOUR}")})
    assert "+  colour: dark red" in change_of(report, "ConfigMap/a/app").diff

    report = reviewed(BASE, {SET: tenants("[{name: b, colour: red}]")})
    assert {"prod removed ConfigMap/a/app", "prod added ConfigMap/b/app"} <= changes(report)


def test_a_fault_in_what_it_creates_points_into_the_template():
    broken = tenants("[{name: a, colour: [red]}]")
    [error] = loud(reviewed(BASE | {"tenant/a.yaml": config_map("app")}, {SET: broken}))
    assert error.location[:2] == (SET, line_of(broken, "COLOUR"))


def test_a_failing_template_is_an_error_and_no_deletion():
    report = reviewed(BASE, {SET: tenants("[{name: a}]")})
    assert only(report, "resource-set-fails").location[:2] == (SET, line_of(tenants(), "COLOUR"))
    assert changes(report) == {"prod changed ResourceSet/flux-system/tenants"}


def test_static_providers_count_and_others_are_not_checked():
    def provider(kind, colour="red"):
        spec = {"type": kind, "defaultValues": {"name": "a", "colour": colour}}
        return {"inputs/a.yaml": manifest(API, "ResourceSetInputProvider", "more", spec=spec)}

    base = BASE | provider("Static")
    base[SET] = tenants("[]", "inputsFrom: [{name: more}]")
    base["clusters/prod/inputs.yaml"] = flux_kustomization("inputs", "inputs")
    assert "prod changed ConfigMap/a/app" in changes(reviewed(base, provider("Static", "blue")))

    report = reviewed(base, provider("GitHubPullRequest"))
    assert "run time" in notices(report, "resource-set-not-checked")[0].message
    assert len(report.changes) == 1


def holding(*objects, name="data", **fields):
    spec = {"resourcesTemplate": "---\n".join(objects)} | fields.pop("spec", {})
    return {SET: manifest(API, "ResourceSet", name, spec=spec, **fields)}


KEPT = fleet() | {"apps/a.yaml": config_map("a")}


@pytest.mark.parametrize(
    ("base", "change", "group"),
    [
        (holding(claim("db")), holding(claim("db"), name="storage"), "fluxcd.controlplane.io"),
        (holding(claim("db")), {SET: claim("db")}, "fluxcd.controlplane.io"),
        ({SET: claim("db")}, holding(claim("db")), "kustomize.toolkit.fluxcd.io"),
    ],
)
def test_an_object_that_changes_hands_needs_its_old_controllers_annotation(base, change, group):
    assert f"{group}/prune" in only(reviewed(KEPT | base, change), "unprotected-move").hint

    protected = claim("db", annotations={f"{group}/prune": "disabled"})
    safe = holding(protected) if "ResourceSet" in base[SET] else {SET: protected}
    assert loud(reviewed(KEPT | safe, change)) == []


def test_a_deleted_claim_names_the_operators_annotation():
    report = reviewed(KEPT | holding(claim("db")), holding(config_map("b")))

    assert "fluxcd.controlplane.io/prune" in only(report, "prunes-data").hint


def test_a_bad_input_is_placed_at_that_input():
    def scaled(*counts):
        template = deployment("web-<< inputs.n >>", replicas="<< inputs.n >>")
        return holding(template, spec={"inputs": [{"n": each} for each in counts]})

    change = scaled(1, "two")

    [error] = loud(reviewed(KEPT | scaled(1), change))
    assert error.location[:2] == (SET, line_of(change[SET], "two"))


def copy_of(original):
    notes = {"annotations": {"fluxcd.controlplane.io/copyFrom": original}}
    return manifest("v1", "ConfigMap", "copy", metadata=notes)


def test_a_change_to_an_original_reaches_the_users_of_its_copy():
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "copy"}]}
    base = KEPT | holding(copy_of("default/vars"))
    base["clusters/prod/a.yaml"] = config_map("vars", COLOUR="red")
    base["clusters/prod/tenant.yaml"] = flux_kustomization("t", "tenant", postBuild=variables)
    base["tenant/a.yaml"] = config_map("app", colour="${COLOUR}")

    report = reviewed(base, {"clusters/prod/a.yaml": config_map("vars", COLOUR="blue")})

    assert "+  colour: blue" in change_of(report, "ConfigMap/default/app").diff


STEPS = [{"name": name, "resourcesTemplate": config_map("x")} for name in ("one", "two")]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (holding(copy_of("a")), "namespace/name"),
        (holding(spec={"steps": STEPS}), "two steps"),
        (holding(config_map("y"), spec={"steps": STEPS[:1]}), "beside"),
    ],
)
def test_what_the_operator_refuses(change, said):
    assert said in only(reviewed(KEPT, change), "resource-set-fails").message
