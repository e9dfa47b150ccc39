import pytest

from tests.support.charts import from_repository, source
from tests.support.objects import deployment
from tests.support.repos import config_map, dump, flux_kustomization, manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed

IMAGES, ALERTS = "image.toolkit.fluxcd.io/v1", "notification.toolkit.fluxcd.io/v1beta3"


def reading(name, **reference):
    container = {"envFrom": [{"configMapRef": {"name": name} | reference}]}
    return {"apps/web.yaml": deployment(container=container, namespace="shop")}


def service(name):
    return manifest("v1", "Service", name, "shop", spec={"ports": [{"port": 80}]})


def policy(name="web", repository="web"):
    spec = {"imageRepositoryRef": {"name": repository}, "policy": {"semver": {"range": "1.x"}}}
    return {"clusters/prod/policy.yaml": manifest(IMAGES, "ImagePolicy", name, spec=spec)}


def repository(name):
    spec = {"image": "example.com/web", "interval": "1m"}
    return {"clusters/prod/images.yaml": manifest(IMAGES, "ImageRepository", name, spec=spec)}


def marked(marker):
    text = deployment("api").replace("api:1.0.0", f'api:1.0.0 # {{"$imagepolicy": "{marker}"}}')
    return {"apps/api.yaml": text}


BASE = fleet() | reading("settings") | policy() | repository("web") | marked("flux-system:web")
BASE |= {
    "clusters/prod/config.yaml": flux_kustomization("config", "./config"),
    "config/settings.yaml": config_map("settings", "shop"),
    "config/service.yaml": service("front"),
}


def test_a_target_in_another_kustomization_is_deleted():
    found = only(reviewed(BASE, {"config/settings.yaml": None}), "broken-reference")

    line = line_of(BASE["apps/web.yaml"], "name: settings")
    assert found.location[:2] == ("apps/web.yaml", line)


def test_a_target_is_renamed():
    found = only(reviewed(BASE, repository("webb")), "broken-reference")

    assert found.location[:2] == ("clusters/prod/images.yaml", 4)
    assert "`ImagePolicy flux-system/web` still names it" in found.message


def test_a_reference_is_misspelt():
    found = only(reviewed(BASE, reading("setings")), "broken-reference")

    assert found.fix.text.strip() == "name: settings"


def test_a_new_reference_to_a_kind_that_only_git_makes():
    only(reviewed(BASE, policy(repository="shop")), "broken-reference")


def test_the_table_covers_alerts_routes_and_the_repositorys_own_kinds():
    backend = {"service": {"name": "front", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    row = {"kind": "Probe", "field": "spec.services[]", "target_kind": "Service"}
    users = {
        ("networking.k8s.io/v1", "Ingress"): {"rules": [{"http": {"paths": paths}}]},
        ("gateway.networking.k8s.io/v1", "HTTPRoute"): {
            "rules": [{"backendRefs": [{"name": "front"}, {"name": "slack", "kind": "Other"}]}]
        },
        ("example.com/v1", "Probe"): {"services": ["front"]},
        (ALERTS, "Alert"): {"providerRef": {"name": "slack"}, "eventSources": []},
    }
    base = BASE | {
        f"apps/{k}.yaml": manifest(v, k, "a", "shop", spec=s) for (v, k), s in users.items()
    }
    base |= {
        "config/slack.yaml": manifest(ALERTS, "Provider", "slack", "shop", spec={"type": "slack"}),
        ".ci-bot.yaml": dump({"references": [row]}),
    }

    found = loud(reviewed(base, {"config/service.yaml": None, "config/slack.yaml": None}))

    named = sorted({e.location.file, *(at.file for at in e.related)} for e in found)
    assert sorted(map(sorted, named)) == [
        ["apps/Alert.yaml", "config/slack.yaml"],
        ["apps/HTTPRoute.yaml", "apps/Ingress.yaml", "apps/Probe.yaml", "config/service.yaml"],
    ]


OPERATOR = manifest("example.com/v1", "Bundle", "a", "shop", spec={"target": "settings"})
CHART = source("HelmRepository", "charts", "https://charts.example.com") + "---\n"
CHART += from_repository("1.0.0")


@pytest.mark.parametrize(
    "change",
    [
        {"config/settings.yaml": OPERATOR},
        {"config/settings.yaml": CHART},
        {"config/settings.yaml": None} | reading("settings", optional=True),
        {"config/settings.yaml": config_map("other", "shop")} | reading("other"),
        {"config/settings.yaml": None, "apps/web.yaml": None},
        reading("setings") | {"config/chart.yaml": CHART},
        marked("flux-system:web:tag"),
        policy("api") | marked("flux-system:api"),
    ],
)
def test_near_misses(change):
    assert loud(reviewed(BASE, change)) == []


def test_a_reference_that_leaves_git_holds():
    assert reviewed(BASE, reading("made-by-terraform")).held


def test_an_autoscalers_workload_is_renamed():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "api", "default", spec=spec)

    report = reviewed(BASE | {"apps/scaler.yaml": scaler}, {"apps/api.yaml": deployment("shop")})

    assert "HorizontalPodAutoscaler" in only(report, "broken-reference").message


def test_the_account_that_a_kustomization_applies_with_is_deleted():
    def applying(**spec):
        own = flux_kustomization("config", "./config", serviceAccountName="team", **spec)
        account = manifest("v1", "ServiceAccount", "team")
        return BASE | {"clusters/prod/config.yaml": own, "apps/account.yaml": account}

    remote = applying(kubeConfig={"secretRef": {"name": "other"}})

    only(reviewed(applying(), {"apps/account.yaml": None}), "broken-reference")
    assert loud(reviewed(remote, {"apps/account.yaml": None})) == []
