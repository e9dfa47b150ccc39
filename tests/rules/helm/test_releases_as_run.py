"""Hooks, dependencies and hand-overs, as Flux's controllers treat them."""

import pytest

from tests.support.charts import greeter, own_chart, release, under
from tests.support.hosts import chart_files, package
from tests.support.kubernetes import shared_server
from tests.support.repos import config_map, manifest
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed

EMPTY = fleet() | {"apps/a.yaml": config_map("a")}
DATABASE = chart_files("db", templates={"config.yaml": config_map("db", "shop")})


@pytest.mark.parametrize(
    ("is_new", "event", "spec", "rule"),
    [
        (False, "pre-install, post-upgrade", {}, "wrong-type"),
        (False, "pre-install", {}, "fails-when-recreated"),
        (False, "pre-upgrade", {"upgrade": {"disableHooks": True}}, "fails-when-recreated"),
        (True, "pre-install", {}, "wrong-type"),
        (True, "pre-upgrade,pre-delete", {}, "fails-when-recreated"),
    ],
)
def test_a_faulty_hook_blocks_only_if_it_runs(is_new, event, spec, rule):
    metadata = {"annotations": {"helm.sh/hook": event}}
    hook = manifest("v1", "ConfigMap", "hook", "shop", metadata=metadata, data={"a": 1})
    change = own_chart(greeter(version="2.0.0") | {"templates/hook.yaml": hook}, **spec)

    only(reviewed(EMPTY if is_new else own_chart(**spec), change), rule)


@pytest.mark.parametrize("repository", ["https://charts.example.com", "@corp", ""])
def test_a_dependency_that_is_committed_as_an_archive_is_not_fetched(repository):
    listed = [{"name": "db", "version": "1.0.0", "repository": repository}]
    files = greeter(dependencies=listed) | {"charts/db-1.0.0.tgz": package(DATABASE)}

    report = reviewed(EMPTY, own_chart(files))

    assert "prod added ConfigMap/shop/db" in changes(report)
    assert loud(report) == []


def test_a_local_dependency_needs_a_version():
    files = greeter(dependencies=[{"name": "db", "repository": "file://../db"}])

    report = reviewed(EMPTY, own_chart(files) | under("charts/db", DATABASE))

    assert "without a `version`" in only(report, "helm-chart-not-found").message


def test_two_helm_releases_for_one_release():
    copy = {"apps/copy.yaml": release("copy", releaseName="web")}

    found = only(reviewed(own_chart(), copy), "helm-release-shared")

    assert found.location[:2] == ("apps/copy.yaml", line_of(copy["apps/copy.yaml"], "releaseName"))
    assert loud(reviewed(own_chart(), {"apps/copy.yaml": release("copy")})) == []


def test_a_chart_that_wants_a_newer_cluster():
    base = own_chart() | {".ci-bot.yaml": "kubernetes_version: '1.31'"}
    bump = under("charts/web", greeter(version="2.0.0", kubeVersion=">=1.33.0-0"))

    assert "Upgrade the cluster" in only(reviewed(base, bump), "helm-template-fails").hint


def claim(size, **annotations):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    metadata = {"annotations": annotations}
    return manifest("v1", "PersistentVolumeClaim", "data", "shop", metadata=metadata, spec=spec)


def test_a_chart_that_takes_an_object_over_updates_it():
    kept = claim("2Gi", **{"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    template = claim("SIZE").replace("SIZE", "{{ toString .Values.size }}")
    files = chart_files(
        templates={"claim.yaml": template.replace("ReadWriteOnce", "ReadWriteMany")}
    )
    change = own_chart(files, values={"size": "2Gi"}) | {"apps/data.yaml": None}

    report = reviewed(EMPTY | {"apps/data.yaml": kept}, change, apiserver=shared_server())

    only(report, "immutable-field")


def test_a_short_quantity_is_traced_to_its_value():
    template = claim("SIZE").replace("SIZE", "{{ toString .Values.size }}")
    base = own_chart(chart_files(templates={"claim.yaml": template}), values={"size": "2Gi"})
    change = {"apps/web.yaml": release(values={"size": "1Gi"})}

    [found] = loud(reviewed(base, change, apiserver=shared_server()))

    assert found.location[:2] == ("apps/web.yaml", line_of(change["apps/web.yaml"], "size"))
