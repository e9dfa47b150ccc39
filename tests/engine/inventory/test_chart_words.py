"""Whatever helm makes of a chart, its words allow for. Each row needs another clause."""

import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ANY, CRD, ObjectId
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.engine.inventory.chart_words import could_make, could_make_unseen
from tests.support.charts import from_repository, own_chart, source
from tests.support.generated_charts import crd
from tests.support.hosts import chart_files
from tests.support.reviews import QUICK, fleet


def written(kind="Secret", api="v1", namespace="{{ .Release.Namespace }}"):
    return f"apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: made\n  namespace: {namespace}\n"


def chart(text, defaults="", files=None, **spec):
    return own_chart(
        chart_files(templates={"a.yaml": text}, values=defaults) | (files or {}), **spec
    )


RBAC = "rbac.authorization.k8s.io"
MOVE = {
    "target": {"kind": "Secret"},
    "patch": "- {op: add, path: /metadata/namespace, value: mail}",
}
MAKERS = {
    "plainly": chart(written()),
    "kind from the release": chart(written("{{ .Values.k }}"), values={"k": "Secret"}),
    "kind from the defaults": chart(written("{{ .Values.k }}"), "k: Secret\n"),
    "kind in halves": chart(written("Role{{ if true }}Binding{{ end }}", f"{RBAC}/v1")),
    "kind after a verb": chart(written('{{ printf "%sSecret" "" }}')),
    "kind by title": chart(written('{{ title "secret" }}')),
    "kind by camelcase": chart(written('{{ camelcase "config_map" }}')),
    "kind in a variable": chart('{{ $k := title "secret" }}\n' + written("{{ $k }}")),
    "kind behind a hash": chart('#{{ $k := "Secret" }}\n' + written("{{ $k }}")),
    "version by action": chart(written("Role", RBAC + '/{{ "v1" }}')),
    "version by verb": chart(written("Role", '{{ printf "' + RBAC + '/%s" "v1" }}')),
    "group from the defaults": chart(written("Role", "{{ .Values.g }}/v1"), f"g: {RBAC}\n"),
    "group without a dot": chart(written("Job", '{{ printf "%s/v1" "batch" }}')),
    "namespace in parts": chart(written(namespace="team-{{ .Values.env }}"), "env: prod\n"),
    "namespace in capitals": chart(written(namespace="{{ lower .Values.to }}"), "to: MAIL\n"),
    "namespace with a number": chart(written(namespace="team{{ .Values.id }}"), "id: 1\n"),
    "namespace of the name": chart(written(namespace="{{ .Release.Name }}"), releaseName="mail"),
    "namespace by a patch": chart(written(), postRenderers=[{"kustomize": {"patches": [MOVE]}}]),
    "CRD in a template": chart(crd("toys.example.com")),
    "CRD in crds": chart("", files={"crds/a.yaml": crd("toys.example.com")}),
    "CRD in parts": chart(crd("toys.{{ .Values.domain }}"), "domain: example.com\n"),
    "template in a folder crds": chart(
        "", files={"templates/crds/a.yaml": written('{{ "Secret" }}')}
    ),
}


def release_of(files):
    with QUICK.context() as context:
        [view] = clusters_of(Tree.of(files), context)
        return view.releases.render(view.charts.list.manifest(view.charts.list.releases[0]))


@pytest.mark.parametrize("name", MAKERS)
def test_what_a_chart_makes_is_never_ruled_out(name):
    release = release_of(MAKERS[name])

    [made] = release.manifests

    assert could_make(release, made)
    assert could_make(release, made._replace(namespace=ANY, name=ANY))
    if made.group_kind != CRD:
        assert could_make(release, made._replace(kind=ANY))


def test_older_flux_installs_any_kind_from_crds():
    release = release_of(chart("", files={"crds/a.yaml": written(namespace="mail")}))

    assert could_make(release, ObjectId("", "Secret", "mail", "made"))


def test_what_a_chart_does_not_spell_is_ruled_out():
    files = {"README.md": "Service", "crds/a.yaml": crd("toys.example.com") + "# Service\n"}
    release = release_of(chart(written() + "# {{ .Release.Service }}\n", "# Service\n", files))

    assert not could_make(release, ObjectId("", "Service", "shop", ANY))
    assert not could_make(release, ObjectId("", "Secret", "mail", ANY))
    assert not could_make(release, ObjectId("toys.example.org", "Secret", "shop", ANY))
    assert not could_make(release, ObjectId(*CRD, "", "*.games.test"))


@pytest.mark.parametrize(
    ("group", "kind", "namespace", "name", "expected"),
    [
        ("", "Secret", "shop", "any", True),
        ("", "Secret", ANY, "any", True),
        (RBAC, "ClusterRole", "", "any", True),
        ("", "Secret", "mail", "login", True),
        ("", "Secret", "mail", "other", False),
        ("", "Secret", "other", "login", False),
        ("", "Namespace", "", "mail", False),
        ("", "Namespace", "", ANY, True),
        ("source.toolkit.fluxcd.io", "GitRepository", "shop", "login", True),
        ("source.toolkit.fluxcd.io", "GitRepository", "shop", "other", False),
        ("source.toolkit.fluxcd.io", "GitRepository", "other", "login", False),
    ],
)
def test_a_chart_out_of_sight(group, kind, namespace, name, expected):
    files = {
        "apps/charts.yaml": source("HelmRepository", "charts", "https://charts.example.invalid"),
        "apps/web.yaml": from_repository("1.0.0", values={"copy": "mail/login"}),
    }

    release = release_of(fleet() | files)

    assert could_make_unseen(release, ObjectId(group, kind, namespace, name)) is expected
