"""Changes whose consequence lies in something that they do not touch."""

import pytest

from tests.support.kubernetes import shared_server, widget, widget_crd
from tests.support.objects import claim, deployment
from tests.support.repos import bootstrap, config_map, dump, flux_kustomization, manifest
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed

BASE = fleet(postBuild={"substitute": {"IMAGE": "web"}}) | {"apps/a.yaml": config_map("a")}
RELEASE, CRD = "apps/release.yaml", "apps/crd.yaml"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: toys}\ndata:\n  key: {{ .Values.a }}\n"


def chart(template):
    return {
        "charts/toys/Chart.yaml": "{apiVersion: v2, name: toys, version: 1.0.0}",
        "charts/toys/values.yaml": "a: x",
        "charts/toys/templates/thing.yaml": template,
    }


def release(name="toys", source="flux-system", **spec):
    wanted = {"chart": "charts/toys", "sourceRef": {"kind": "GitRepository", "name": source}}
    spec = {"interval": "1h", "chart": {"spec": wanted}} | spec
    return {RELEASE: manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec=spec)}


def crd(field):
    return {CRD: dump(widget_crd(f"{{type: object, properties: {{size: {field}}}}}"))}


@pytest.mark.parametrize(
    "user",
    [
        chart(dump(widget("{size: big}"))) | release(),
        chart("{{ toYaml .Values.extra }}") | release(values={"extra": widget("{size: big}")}),
    ],
)
def test_a_changed_crd_checks_what_an_untouched_chart_makes(user):
    base = BASE | user | crd("{type: string}")

    assert only(reviewed(base, crd("{type: integer}")), "wrong-type").related[-1].file == CRD
    assert loud(reviewed(base, crd("{type: string, description: How big}"))) == []


def test_a_crd_that_drops_its_stored_version_is_told_how_to_go_about_it():
    old = crd("{type: string}")
    new = {CRD: old[CRD].replace("name: v1", "name: v2")}

    finding = only(reviewed(BASE | old, new, apiserver=shared_server()), "immutable-field")

    assert "`storage: false`" in finding.hint


def test_a_renamed_helm_release_uninstalls_what_it_had():
    base = BASE | chart(claim("data")) | release()

    finding = only(reviewed(base, release("games", releaseName="toys")), "helm-reinstalls")

    assert "the data in `data`" in finding.message
    assert loud(reviewed(base | release(suspend=True), release("games", releaseName="toys"))) == []


def test_a_suspended_helm_release_applies_nothing_and_deletes_nothing():
    base = BASE | chart(MAP) | release(suspend=True)

    only(reviewed(base, release(suspend=True, values={"a": "z"})), "suspended")
    assert loud(reviewed(base, release(suspend=True, interval="2h"))) == []
    assert "prod orphaned ConfigMap/flux-system/toys" in changes(reviewed(base, {RELEASE: None}))


def test_a_short_value_is_found_through_the_template_that_prints_it():
    change = release(values={"a": "17"})

    finding = only(reviewed(BASE | chart(MAP) | release(), change), "wrong-type")

    assert finding.location[:2] == (RELEASE, line_of(change[RELEASE], "a: '17'"))


def test_one_of_two_owners_may_delete_the_claim_that_it_drops():
    def base(**spec):
        return BASE | {
            "clusters/prod/other.yaml": flux_kustomization("other", "./other", **spec),
            "other/b.yaml": config_map("b"),
            "other/data.yaml": claim("data"),
            "apps/data.yaml": claim("data"),
        }

    only(reviewed(base(), {"other/data.yaml": None}), "unprotected-move")
    assert loud(reviewed(base(prune=False), {"other/data.yaml": None})) == []


def test_an_old_bad_expression_neither_hides_a_new_one_nor_blocks_a_partial_repair():
    one = {"apps/a.yaml": config_map("a", second="${b[0]}")}
    first = {"apps/a.yaml": config_map("a", first="${a.b}")}
    both = {"apps/a.yaml": config_map("a", first="${a.b}", second="${b[0]}")}

    assert "${b[0]}" in only(reviewed(BASE | first, both), "substitution-syntax").message
    assert loud(reviewed(BASE | both, one)) == []


def test_an_undefined_variable_that_fails_the_object_is_one_finding():
    change = {"apps/web.yaml": deployment("web", {"image": "${IMAGES}"})}

    finding = only(reviewed(BASE, change, apiserver=shared_server()), "missing-field")

    assert finding.hint.startswith("Did you mean `IMAGE`?")


@pytest.mark.parametrize(
    "change",
    [
        {"clusters/prod/apps.yaml": flux_kustomization("apps", "./apps", "flux-sytem")},
        release(source="flux-sytem"),
    ],
)
def test_a_misspelt_source_is_not_also_called_unchecked(change):
    report = reviewed(BASE | chart(MAP) | release(), change, apiserver=shared_server())

    assert [each.rule for each in report.findings] == ["source-missing"]


@pytest.mark.parametrize(
    ("broken", "rule"),
    [
        (claim("data", ""), "namespace-not-specified"),
        (claim("data").replace("VolumeClaim", "Volumeclaim"), "api-not-served"),
    ],
)
def test_a_claim_that_a_slip_makes_unrecognisable_is_not_called_deleted(broken, rule):
    only(reviewed(BASE | {"apps/data.yaml": claim("data")}, {"apps/data.yaml": broken}), rule)


def test_a_kustomization_with_a_misspelt_field_is_not_judged_as_if_it_ran():
    apps, web = "clusters/prod/apps.yaml", "apps/web.yaml"
    base = BASE | {web: deployment("web", replicas="${N:=1}")}
    misspelt = {apps: BASE[apps].replace("postBuild", "postbuild")}

    only(reviewed(base, misspelt), "unknown-field")
    both = reviewed(base, misspelt | {"apps/a.yaml": config_map("a", key=1)})
    assert {each.rule for each in loud(both)} == {"unknown-field", "wrong-type"}


def test_a_fault_of_the_roots_own_source_is_placed_in_it():
    sync = "clusters/prod/flux-system/gotk-sync.yaml"
    change = bootstrap("prod", sparseCheckout=["clusters", "nowhere"])

    finding = only(reviewed(BASE, change), "source-fails")

    assert finding.location[:2] == (sync, line_of(change[sync], "nowhere"))
