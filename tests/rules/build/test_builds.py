"""Every way in which a build fails gives the line at fault and words that help."""

import pytest

from tests.support.objects import deployment
from tests.support.repos import config_map, dump, flux_kustomization, kustomization, manifest
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed

TOP, INNER, WEB = "apps/kustomization.yaml", "base/kustomization.yaml", "base/web.yaml"
BASE = fleet() | {
    TOP: kustomization("../base"),
    INNER: kustomization("web.yaml"),
    WEB: deployment("web"),
}
COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: []\n"
FINE = "- target: {kind: Deployment}\n  patch: '- {op: add, path: /spec/paused, value: false}'\n"


def top(text):
    return {TOP: BASE[TOP] + text}


def inner(text):
    return {INNER: BASE[INNER] + text}


def json_patch(*operations):
    lines = "".join(f"    {line}\n" for line in dump(list(operations)).splitlines())
    return f"patches:\n{FINE}- target: {{kind: Deployment}}\n  patch: |\n{lines}{FINE}"


# The change; the rule; the file, and a text on the line at fault; words of the message or the hint.
FAULTS = {
    "wrong case": (
        {INNER: kustomization("Web.yaml")},
        "file-not-found",
        INNER,
        "Web.yaml",
        "letter case",
    ),
    "renamed file": (
        {WEB: None, "base/shop.yaml": BASE[WEB]},
        "file-not-found",
        INNER,
        "web.yaml",
        "renamed to `base/shop.yaml`",
    ),
    "generator file": (
        inner("configMapGenerator:\n- name: a\n  files:\n  - k=none.txt\n"),
        "file-not-found",
        INNER,
        "none.txt",
        "does not exist",
    ),
    "parent folder": (top("- ../../x.yaml\n"), "path-outside-source", TOP, "x.yaml", "not inside"),
    "absolute path": (
        inner("patches:\n- path: /x.yaml\n"),
        "path-outside-source",
        INNER,
        "x.yaml",
        "not inside",
    ),
    "file URL": (inner("- file:///x\n"), "path-outside-source", INNER, "file:", "not inside"),
    "folder without a list": (
        {INNER: None},
        "bad-reference",
        TOP,
        "../base",
        "no `kustomization.yaml`",
    ),
    "circle": (inner("- ../apps\n"), "bad-reference", INNER, "../apps", "leads back"),
    "component as resource": (
        top("- ../c\n") | {"c/kustomization.yaml": COMPONENT},
        "bad-reference",
        TOP,
        "../c",
        "`components`",
    ),
    "two lists": (
        {"base/kustomization.yml": "resources: []\n"},
        "bad-reference",
        "base/kustomization.yml",
        "resources",
        "more than one",
    ),
    "misspelt field": (
        inner("namespce: a\n"),
        "invalid-kustomization",
        INNER,
        "namespce",
        "`namespace`",
    ),
    "number as tag": (
        inner("images:\n- name: a\n  newTag: 1.10\n"),
        "invalid-kustomization",
        INNER,
        "newTag",
        "quotes",
    ),
    "map for a list": (
        top("patches:\n  path: a.yaml\n"),
        "invalid-kustomization",
        TOP,
        "patches",
        "must be a list",
    ),
    "empty list file": ({INNER: "# nothing\n"}, "invalid-kustomization", INNER, "#", "empty"),
    "broken top file": (top("a: b: c\n"), "invalid-yaml", TOP, "a: b", "Quote"),
    "open quote": (
        {WEB: BASE[WEB].replace("kind: D", 'kind: "D')},
        "invalid-yaml",
        WEB,
        "kind:",
        "Close the quote",
    ),
    "conflict markers": (
        {WEB: BASE[WEB] + "<<<<<<< HEAD\na: 1\n=======\n>>>>>>> x\n"},
        "invalid-yaml",
        WEB,
        "<<<",
        "merge",
    ),
    "Latin-1": (
        {WEB: (BASE[WEB] + "# café\n").encode("latin-1")},
        "invalid-yaml",
        WEB,
        "# caf",
        "UTF-8",
    ),
    "broken inline patch": (
        inner("patches:\n- patch: |\n    kind: A\n    a: b: c\n"),
        "invalid-yaml",
        INNER,
        "a: b",
        "Quote",
    ),
    "template braces": (
        {WEB: BASE[WEB] + "status: {{ x }}\n"},
        "key-not-a-string",
        WEB,
        "status",
        "quotes",
    ),
    "no name": (
        {WEB: BASE[WEB] + "---\nkind: Pod\nmetadata: {}\n"},
        "not-a-manifest",
        WEB,
        "metadata: {}",
        "metadata.name",
    ),
    "no apiVersion": (
        {WEB: BASE[WEB].replace("apiVersion", "apiversion")},
        "not-a-manifest",
        WEB,
        "kind:",
        "apiVersion",
    ),
    "defined twice": (
        top("- web.yaml\n") | {"apps/web.yaml": BASE[WEB]},
        "duplicate-object",
        "apps/web.yaml",
        "name: web",
        "twice",
    ),
    "listed twice": (inner("- ./web.yaml\n"), "duplicate-object", INNER, "./web", "only once"),
    "missing pointer": (
        inner(json_patch({"op": "replace", "path": "/spec/a/b", "value": 1})),
        "patch-fails",
        INNER,
        "/spec/a/b",
        "`Deployment web`",
    ),
    "missing key": (
        top(json_patch({"op": "remove", "path": "/spec/none"})),
        "patch-fails",
        TOP,
        "/spec/none",
        "no such place",
    ),
    "index out of range": (
        top(
            json_patch({"op": "add", "path": "/spec/template/spec/containers/4/args", "value": []})
        ),
        "patch-fails",
        TOP,
        "containers/4",
        "no such place",
    ),
    "JSON patch without target": (
        inner("patches:\n- patch: '- {op: remove, path: /a}'\n"),
        "patch-fails",
        INNER,
        "- patch",
        "`target`",
    ),
    "patch in the wrong namespace": (
        top("patches:\n- path: p.yaml\n") | {"apps/p.yaml": deployment("web", namespace="shop")},
        "patch-target-not-found",
        "apps/p.yaml",
        "name: web",
        "`default`",
    ),
    "nothing to merge": (
        top("configMapGenerator:\n- name: a\n- name: b\n  behavior: merge\n"),
        "build-fails",
        TOP,
        "name: b",
        "`behavior`",
    ),
    "replicas": (
        inner("replicas:\n- {name: web, count: 1}\n- {name: wb, count: 1}\n"),
        "build-fails",
        INNER,
        "wb",
        "names no Deployment",
    ),
    "generator without behavior": (
        inner("configMapGenerator:\n- name: a\n") | top("configMapGenerator:\n- name: a\n"),
        "duplicate-object",
        TOP,
        "name: a",
        "`behavior: merge`",
    ),
    "Helm": (top("helmCharts:\n- name: a\n"), "build-fails", TOP, "name: a", "HelmRelease"),
    "replacement": (
        inner("replacements:\n- source: {kind: None}\n  targets: [{select: {}}]\n"),
        "build-fails",
        INNER,
        "- source",
        "nothing selected",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_placed_and_explained(name):
    change, rule, file, on_line, words = FAULTS[name]
    text = (BASE | change)[file]

    report = reviewed(BASE, change)

    finding = only(report, rule)
    text = text.decode("latin-1") if isinstance(text, bytes) else text
    assert finding.location == (file, line_of(text, on_line), "head")
    assert words in f"{finding.message} {finding.hint}"
    assert (finding.clusters, changes(report)) == (("prod",), set())


def test_a_second_fault_in_a_broken_build_is_new_and_the_first_is_not():
    broken = BASE | inner("- none.yaml\n")

    report = reviewed(broken, {INNER: "# moved\n" + broken[INNER], WEB: BASE[WEB] + "kind: Pod\n"})

    assert [(each.rule, each.new) for each in report.findings] == [
        ("duplicate-key", True),
        ("file-not-found", False),
    ]


def test_a_repair_is_not_blamed_for_the_fault_that_it_uncovers():
    broken = BASE | inner("- none.yaml\n") | top(json_patch({"op": "remove", "path": "/spec/none"}))

    report = reviewed(broken, {INNER: BASE[INNER]})

    assert [(each.rule, each.new) for each in report.findings] == [("patch-fails", False)]


def test_an_old_error_that_the_change_does_not_reach_appears_only_with_all():
    broken = BASE | inner("- none.yaml\n")

    assert reviewed(broken, {"README.md": ""}).findings == ()
    assert "file-not-found" in [
        each.rule for each in reviewed(broken, {}, everything=True).findings
    ]


def test_one_cause_is_one_finding_and_says_what_differs_where_it_works():
    files = (
        BASE
        | fleet("dev", "prod")
        | fleet("edge", path="./edge")
        | {"edge/a.yaml": config_map("a")}
    )

    finding = only(reviewed(files, inner("- none.yaml\n")), "file-not-found")

    assert finding.clusters == ("dev", "prod")
    assert finding.contrast == "It works on `edge`, where it builds `./edge`."


def test_a_failed_parent_deletes_none_of_its_childrens_objects():
    report = reviewed(BASE, {"clusters/prod/bad.yaml": "a: [\n"})

    assert (len(loud(report)), changes(report)) == (1, set())


def test_a_fault_in_a_patch_that_a_parent_adds_is_placed_in_that_patch():
    added = flux_kustomization("any", "./apps", patches=[{"patch": deployment("none")}])
    block = "".join(f"    {line}\n" for line in added.splitlines())
    root = (
        kustomization("flux-system", "apps.yaml")
        + f"patches:\n- target: {{name: apps}}\n  patch: |\n{block}"
    )

    finding = only(
        reviewed(BASE, {"clusters/prod/kustomization.yaml": root}), "patch-target-not-found"
    )

    assert finding.location[:2] == ("clusters/prod/kustomization.yaml", line_of(root, "- patch:"))


def test_a_name_that_substitution_empties_is_a_warning():
    files = fleet(postBuild={"substitute": {"NAME": "123"}}) | {"apps/a.yaml": config_map("a")}

    only(reviewed(files, {"apps/b.yaml": manifest("v1", "ConfigMap", "${NAME}")}), "object-dropped")


def test_a_fix_is_offered_only_if_it_works():
    cured = only(reviewed(BASE, {INNER: kustomization("Web.yaml")}), "file-not-found")
    twice = only(reviewed(BASE, {INNER: kustomization("web.yaml", "Web.yaml")}), "file-not-found")

    assert cured.fix == (INNER, 4, 4, "- web.yaml")
    assert twice.fix is None


@pytest.mark.parametrize(
    ("value", "rule"), [("*.{}", "substitution-breaks-yaml"), ("{}", "substitution-changes-type")]
)
def test_one_line_that_fails_with_each_clusters_own_value_is_one_finding(value, rule):
    files = {"apps/a.yaml": config_map("a")}
    for name in ("dev", "prod"):
        files |= fleet(name, postBuild={"substitute": {"HOST": value.format(len(name))}})

    report = reviewed(files, {"apps/a.yaml": config_map("a", host="${HOST}")})

    assert only(report, rule).clusters == ("dev", "prod")


def test_an_old_warning_in_a_shared_patch_is_not_new_for_one_more_object():
    patch = {"target": {"kind": "ConfigMap"}, "patch": config_map("any", key="x${UNSET}")}
    files = fleet(postBuild={"substitute": {"A": "a"}}, patches=[patch]) | {
        "apps/a.yaml": config_map("a")
    }

    assert loud(reviewed(files, {"apps/b.yaml": config_map("b")})) == []


def test_a_forgotten_separator_is_one_finding_with_a_fix():
    finding = only(reviewed(BASE, {WEB: BASE[WEB] + config_map("a")}), "duplicate-key")

    line = BASE[WEB].count("\n") + 1
    assert finding.fix == (WEB, line, line, "---\napiVersion: v1")


def test_a_patch_whose_object_the_change_unlists_says_so():
    files = (
        BASE
        | {INNER: kustomization("web.yaml", "a.yaml"), "base/a.yaml": config_map("a")}
        | {TOP: kustomization("../base", patches=[{"patch": config_map("a", key="x")}])}
    )

    finding = only(reviewed(files, {INNER: BASE[INNER]}), "patch-target-not-found")

    assert "takes it out of the build" in finding.hint


def variables(*clusters, **values):
    return fleet(*clusters, postBuild={"substitute": {"OTHER": "x"} | values})


USES_REGION = {"apps/a.yaml": config_map("a", key="in-${REGION}")}


@pytest.mark.parametrize(
    ("base", "change", "hint"),
    [
        (variables(REGION="eu") | USES_REGION, variables(), "This change removes it"),
        (variables("dev", REGION="eu") | variables("prod"), USES_REGION, "clusters/dev/apps.yaml"),
    ],
)
def test_a_variable_that_is_set_elsewhere_is_not_offered_an_escape(base, change, hint):
    report = reviewed({"apps/b.yaml": config_map("b")} | base, change)

    finding = only(report, "undefined-variable")
    assert hint in finding.hint
    assert finding.fix is None


def test_a_variable_in_a_crds_description_is_no_warning():
    schema = {"type": "object", "description": "Write ${var:=default} or ${var}."}
    spec = {
        "group": "example.com",
        "names": {"kind": "T", "plural": "ts"},
        "scope": "Cluster",
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        ],
    }
    crd = manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "ts.example.com", "", spec=spec
    )

    report = reviewed(variables() | {"apps/b.yaml": config_map("b")}, {"apps/crd.yaml": crd})

    assert changes(report)
    assert loud(report) == []


def test_an_error_is_new_where_the_base_was_only_not_checked():
    broken = BASE | inner("- none.yaml\n")

    only(reviewed(broken | fleet(source="made-elsewhere"), fleet()), "file-not-found")
