"""What the top of a comment says of a change."""

import json

import pytest

from ci_bot.report import json as json_format
from ci_bot.report import markdown
from ci_bot.report.headline import headline
from tests.support.cases import CANARY
from tests.support.charts import change_of, greeter, own_chart, source, under
from tests.support.kubernetes import shared_server
from tests.support.objects import claim, deployment, running
from tests.support.repos import config_map, flux_kustomization, manifest, secret
from tests.support.reviews import fleet, reviewed

RBAC = "rbac.authorization.k8s.io/v1"
BASE = fleet() | {"apps/web.yaml": running("example.com/web:1.0.0"), "apps/a.yaml": config_map("a")}


def points(report):
    return [each.message for each in report.digest.points]


def role(*resources):
    rules = [{"apiGroups": [""], "resources": list(resources), "verbs": ["get"]}]
    return {"apps/role.yaml": manifest(RBAC, "Role", "reader", "default", rules=rules)}


def test_a_routine_bump_takes_two_lines_before_its_folds():
    report = reviewed(
        BASE, {"apps/web.yaml": running("example.com/web:1.1.0")}, apiserver=shared_server()
    )

    top = markdown.render(report).partition("<details>")[0]
    assert list(filter(None, top.split("\n"))) == [
        "**✅ No errors** · routine, only versions · 1 object changes on `prod`",
        "- Image `web` `1.0.0` → `1.1.0`.",
    ]
    assert json.loads(json_format.render(report))["routine"] is True


@pytest.mark.parametrize(
    ("change", "touches"),
    [
        ({"apps/web.yaml": running("evil.example.com/web:1.0.0")}, ()),
        ({"apps/web.yaml": running("example.com/web:1.1.0", args=["--fast"])}, ()),
        ({"apps/web.yaml": running("example.com/web:1.1.0", pod={"hostPID": True})}, ("rights",)),
        ({"apps/a.yaml": None}, ()),
        ({"apps/data.yaml": claim("data")} | role("pods"), ("rights", "storage")),
    ],
)
def test_what_is_not_routine(change, touches):
    digest = reviewed(BASE, change).digest

    assert (digest.routine, digest.touches) == (False, touches)


def service(**spec):
    return manifest("v1", "Service", "web", spec={"ports": [{"port": 80}]} | spec)


def noted(name, value):
    return manifest("v1", "ConfigMap", "web", metadata={"annotations": {name: value}})


def mounting(*paths):
    return deployment(container={"volumeMounts": [{"name": "a", "mountPath": e} for e in paths]})


def starting(*names):
    return deployment(pod={"initContainers": [{"name": e, "image": "a:1"} for e in names]})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (service(selector={"version": "v1"}), service(selector={"version": "v2"})),
        (noted("upstream-hash-by", "$host"), noted("upstream-hash-by", "$uri")),
        (config_map("web", minVersion="TLS13"), config_map("web", minVersion="TLS10")),
        (mounting("/a", "/b"), mounting("/c", "/b")),
        (starting("a", "b"), starting("b", "a")),
    ],
)
def test_what_only_looks_routine(before, after):
    digest = reviewed(BASE | {"apps/web.yaml": before}, {"apps/web.yaml": after}).digest

    assert (digest.routine, bool(digest.points)) == (False, True)


def test_equal_edits_are_one_point_and_rights_come_first():
    def apps(mounts, replicas):
        pod = {"automountServiceAccountToken": mounts}
        return {f"apps/{n}.yaml": deployment(f"a{n}", pod=pod, replicas=replicas) for n in range(7)}

    report = reviewed(BASE | apps(True, 1) | role("pods"), apps(False, 2) | role("secrets"))

    assert points(report) == [
        "In 7 `Deployment`: changes `automountServiceAccountToken` from `true` to `false`.",
        "In `Role default/reader`: grants rights on `secrets` (`get`); "
        "takes away rights on `pods` (`get`).",
        "In 7 `Deployment`: changes `spec.replicas` from `1` to `2`.",
    ]


def test_an_edit_with_a_value_for_each_object_is_one_point():
    def apps(account):
        pods = {name: {"serviceAccountName": account or name} for name in "abc"}
        return {f"apps/{name}.yaml": deployment(name, pod=pod) for name, pod in pods.items()}

    assert points(reviewed(BASE | apps("default"), apps(""))) == [
        "In 3 `Deployment`: changes `serviceAccountName`, for example from `default` to `a`."
    ]


def test_many_edits_to_one_object_are_one_point_with_changed_values_first():
    before = config_map("a", **dict.fromkeys("bcdef", "x"), mode="native")

    report = reviewed(
        BASE | {"apps/a.yaml": before}, {"apps/a.yaml": config_map("a", mode="tunnel")}
    )

    assert points(report) == [
        "In `ConfigMap default/a`: changes `data.mode` from `native` to `tunnel`; "
        "removes `data.b`; removes `data.c`; removes `data.d`; and 2 more."
    ]


def test_a_new_argument_is_named_whole_or_not_at_all():
    def given(*args):
        return {"apps/web.yaml": running("example.com/web:1.0.0", args=list(args))}

    [point] = points(reviewed(BASE | given("-v"), given("-v", "--fast", "--key=" + "x" * 300)))

    assert point.endswith(": adds `containers[].args[--fast]`; adds `containers[].args[…]`.")


def test_a_bump_says_what_it_is_before_its_findings():
    change = {"apps/web.yaml": running("ghcr.io/rook/ceph:1.1.0"), "apps/data.yaml": None}
    base = {"apps/web.yaml": running("ghcr.io/rook/ceph:1.0.0"), "apps/data.yaml": claim("data")}

    lines = markdown.render(reviewed(BASE | base, change)).split("\n")

    assert "not routine: touches storage" in lines[0]
    assert lines[2] == "- Image `rook/ceph` `1.0.0` → `1.1.0`."
    assert lines[3].startswith("- Deletes `PersistentVolumeClaim")


def test_a_crd_that_the_upgrade_leaves_behind_is_not_routine():
    def chart(version, plural):
        spec = {"group": "example.com", "names": {"kind": "Toy", "shortNames": [plural]}}
        kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
        crd = manifest(*kind, "toys.example.com", spec=spec)
        return greeter(version=version, templates={}) | {"crds/toys.yaml": crd}

    report = reviewed(own_chart(chart("1.0.0", "a")), under("charts/web", chart("1.1.0", "b")))

    assert (report.digest.routine, report.digest.touches) == (False, ("CRDs",))
    assert "not apply the chart's new form of 1 CRD" in points(report)[0]


@pytest.mark.parametrize(("behind", "ahead"), [("prod", "staging"), ("staging", "prod")])
def test_clusters_that_end_alike_keep_their_own_edits(behind, ahead):
    def web(stage, version, **pod):
        return {f"{stage}/web.yaml": running(f"example.com/web:{version}", pod=pod)}

    base = fleet("prod", path="./prod") | fleet("staging", path="./staging")
    base |= web(behind, "1.0.0") | web(ahead, "1.0.0", hostPID=True)

    report = reviewed(base, web(behind, "1.1.0", hostPID=True) | web(ahead, "1.1.0", hostPID=True))

    assert not report.digest.routine
    assert points(report)[0].endswith(f"web` on `{behind}`: sets `hostPID` to `true`.")


def test_no_point_quotes_what_is_named_like_a_password():
    def given(word, *args):
        env = [{"name": "DB_PASSWORD", "value": word}]
        return {"apps/web.yaml": running("example.com/web:1.0.0", env=env, args=["-v", *args])}

    [point] = points(reviewed(BASE | given("hunter1"), given("hunter2", "--password=hunter3")))

    assert ("DB_PASSWORD" in point, "hunter" in point) == (True, False)


def test_no_point_shows_a_password():
    def files(password):
        release = own_chart(values={"greeting": "a", "db": {"password": password}})
        return release | {"apps/secret.yaml": secret("login", password=password)}

    report = reviewed(files(f"{CANARY}-old"), files(f"{CANARY}-new"))

    assert len(points(report)) == 2
    assert CANARY not in repr(report)


def test_a_version_label_that_is_added_is_folded_too():
    def chart(version, labels):
        text = manifest("v1", "ConfigMap", "web", "shop", metadata={"labels": labels})
        about = {"sources": ["https://github.com/example/web"]}
        return greeter(version=version, templates={"a.yaml": text}, **about)

    new = under("charts/web", chart("1.1.0", {"helm.sh/chart": "web-1.1.0"}))

    report = reviewed(own_chart(chart("1.0.0", {})), new)

    assert report.digest.routine
    assert "[Upgrade notes](https://github.com/example/web/releases)" in markdown.render(report)


def test_a_repository_can_hide_fields():
    def stamped(stamp, **data):
        notes = {"annotations": {"example.com/built": stamp}}
        return {"apps/a.yaml": manifest("v1", "ConfigMap", "a", metadata=notes, data=data)}

    base = BASE | stamped("monday") | {".ci-bot.yaml": "hide_fields: ['*.example.com/built']"}

    diff = change_of(reviewed(base, stamped("friday", k="v")), "ConfigMap/flux-system/a").diff
    assert ("k: v" in diff, "friday" in diff) == (True, False)
    bare = base | {"apps/a.yaml": manifest("v1", "ConfigMap", "a", data={})}
    assert "annotations" not in reviewed(bare, stamped("friday", k="v")).changes[0].diff
    report = reviewed(base, stamped("friday"))
    assert ("settings hide" in report.changes[0].note, report.digest.routine) == (True, False)


def test_versions_of_custom_objects_downgrades_and_other_clusters():
    def database(stage, version):
        spec = {"imageName": f"example.com/postgres:{version}"}
        return {f"{stage}/db.yaml": manifest("postgresql.cnpg.io/v1", "Cluster", "db", spec=spec)}

    base = fleet("prod", path="./prod") | fleet("staging", path="./staging")
    base |= database("prod", "16.4") | database("staging", "16.5")

    report = reviewed(base, database("prod", "16.2"))

    [row] = report.versions
    assert (row.downgrade, row.elsewhere) == (True, (("staging", "16.5"),))
    assert "(downgrade; elsewhere `16.5` on `staging`)" in markdown.render(report)


def test_a_source_that_nothing_uses_is_not_listed():
    def idle(tag):
        url = "oci://registry.example.com/web"
        return {"apps/source.yaml": source("OCIRepository", "web", url, ref={"tag": tag})}

    report = reviewed(BASE | idle("1.0.0"), idle("1.1.0"))

    assert report.versions == ()
    assert "source-not-used" in [each.rule for each in report.findings]


def test_what_waits_behind_a_change_is_named():
    def after(name, other):
        text = flux_kustomization(name, f"./{name}", dependsOn=[{"name": other}])
        return {f"clusters/prod/{name}.yaml": text, f"{name}/a.yaml": config_map(name)}

    report = reviewed(BASE | after("b", "apps") | after("c", "b"), {"apps/a.yaml": "a: ["})

    assert points(report) == [
        "`flux-system/b` and `flux-system/c` wait behind `flux-system/apps`, by `dependsOn`."
    ]


def test_not_checked_leads_only_if_it_is_most_of_the_change():
    def widget(size):
        return {"apps/w.yaml": manifest("toys.example.com/v1", "Widget", "w", spec={"size": size})}

    others = {f"apps/{name}.yaml": config_map(name, k="v") for name in "ab"}

    assert headline(reviewed(BASE | widget(1), widget(2))).startswith("Not checked")
    report = reviewed(BASE | widget(1), widget(2) | others)
    assert headline(report).startswith("No errors in what was checked")
    assert "✅" not in markdown.render(report)


def test_a_sound_change_to_what_is_broken_is_not_said_to_arrive():
    base = BASE | {"apps/web.yaml": deployment(replicas="two"), "apps/b.yaml": "a: ["}

    report = reviewed(base, {"apps/a.yaml": config_map("a", k="v")})

    assert "may apply nothing of this change" in markdown.render(report)


@pytest.mark.parametrize(("kind", "routine"), [("ServiceMonitor", True), ("Service", False)])
def test_only_a_monitor_may_select_by_a_version_label(kind, routine):
    def chart(version):
        labels = {"helm.sh/chart": f"web-{version}"}
        monitor = "monitoring.coreos.com/v1", {"selector": {"matchLabels": labels}}
        api, spec = monitor if routine else ("v1", {"selector": labels, "ports": [{"port": 80}]})
        text = manifest(api, kind, "web", "shop", spec=spec)
        return greeter(version=version, templates={"a.yaml": text})

    report = reviewed(own_chart(chart("1.0.0")), under("charts/web", chart("1.1.0")))

    assert bool(report.digest.points) is not routine


@pytest.mark.parametrize("file", ["apps/web.yaml", "apps/a.yaml"])
def test_a_number_that_moves_like_the_image_is_not_routine(file):
    def files(number):
        return {
            "apps/web.yaml": running(f"example.com/web:{number}", args=[f"--ratio={number}"]),
            "apps/a.yaml": config_map("a", version=number),
        }

    assert not reviewed(BASE | files("1.2"), {file: files("1.3")[file]}).digest.routine
