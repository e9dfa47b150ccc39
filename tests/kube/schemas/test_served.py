import subprocess
import sys
from pathlib import Path

import pytest

from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.catalog import KindSchema
from ci_bot.kube.schemas.served import NoSchema, Unserved, Versions, find_schema, parse_version
from tests.support.kubernetes import widget_crd

SOURCE, IMAGE = "source.toolkit.fluxcd.io", "image.toolkit.fluxcd.io"
ADMISSION = "admissionregistration.k8s.io"


@pytest.mark.parametrize(
    ("name", "versions", "expected"),
    [
        ("batch/v1beta1 CronJob", {}, Unserved("Kubernetes 1.25", "batch/v1")),
        ("batch/v1beta1 CronJob", {"kubernetes": (1, 24)}, NoSchema("Kubernetes")),
        ("extensions/v1beta1 Ingress", {}, Unserved("Kubernetes 1.22", "networking.k8s.io/v1")),
        ("policy/v1beta1 PodSecurityPolicy", {}, Unserved("Kubernetes 1.25")),
        ("v1 Deployment", {}, Unserved(use_version="apps/v1")),
        ("app/v1 Deployment", {}, Unserved(use_version="apps/v1")),
        ("apps/v2 Deployment", {}, Unserved(use_version="apps/v1", could_be_added=True)),
        ("apps/v1 Deploymnet", {}, Unserved(use_kind="Deployment")),
        ("v1 configmap", {}, Unserved(use_kind="ConfigMap")),
        (f"{ADMISSION}/v1 MutatingAdmissionPolicy", {}, NoSchema("Kubernetes")),
        (
            f"{ADMISSION}/v1 MutatingAdmissionPolicy",
            {"kubernetes": (1, 34)},
            Unserved(use_version=f"{ADMISSION}/v1beta1", could_be_added=True),
        ),
        ("scheduling.k8s.io/v1alpha1 Workload", {}, NoSchema()),
        (f"{SOURCE}/v1beta2 OCIRepository", {}, Unserved("Flux 2.8", f"{SOURCE}/v1")),
        (f"{SOURCE}/v1beta2 OCIRepository", {"flux": (2, 7)}, NoSchema("Flux")),
        (f"{IMAGE}/v1beta2 ImagePolicy", {"flux": (2, 9)}, Unserved("Flux 2.9", f"{IMAGE}/v1")),
        (f"{SOURCE}/v1 GitRepostory", {}, Unserved(use_kind="GitRepository")),
        ("kustomize.config.k8s.io/v1beta1 Kustomization", {}, Unserved()),
        ("backup.example.com/v1 Plan", {}, NoSchema()),
    ],
)
def test_versions_without_a_schema(name, versions, expected):
    assert find_schema(*name.split(), Versions(**versions)) == expected


@pytest.mark.parametrize("name", ["v1 Pod", f"{IMAGE}/v1beta2 ImagePolicy"])
def test_shipped_schemas(name):
    assert isinstance(find_schema(*name.split(), Versions()), KindSchema)


def test_a_clusters_own_crd_wins():
    own = widget_crd("{type: object}", group=SOURCE, names={"kind": "Bucket"})
    assert find_schema(f"{SOURCE}/v1", "Bucket", Versions(), own).crd is own
    assert find_schema(f"{SOURCE}/v2", "Bucket", Versions(), own) == Unserved("", f"{SOURCE}/v1")


def test_parse_version():
    assert [parse_version(text) for text in ("v1.31.4-eks", "2.8", "2.x")] == [
        (1, 31),
        (2, 8),
        None,
    ]


def test_the_shipped_schemas_are_what_the_pinned_programs_give(tmp_path):
    script = Path(__file__).parents[3] / "scripts" / "generate_schemas.py"
    subprocess.run([sys.executable, script, tmp_path], check=True, timeout=600)
    for name in ("kubernetes.json", "flux.json"):
        shipped = Path(catalog.__file__).with_name("data") / name
        assert (tmp_path / name).read_text() == shipped.read_text()
