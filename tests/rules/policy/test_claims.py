"""Kubernetes' admission step PersistentVolumeClaimResize."""

import pytest

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import Options, review
from tests.support.kubernetes import shared_server
from tests.support.objects import claim
from tests.support.repos import manifest
from tests.support.reviews import fleet, loud, reviewed

CLAIM = claim("data").replace("spec:\n", "spec:\n  storageClassName: fast\n")


def between(repo, base, head):
    with open_repository(repo.path) as repository:
        options = Options(offline=True, apiserver=shared_server())
        found = loud(review(compare(repository, base, head, "main"), options))
    return [(each.rule, each.severity) for each in found]


@pytest.mark.parametrize(
    ("fields", "size", "severities"),
    [
        ({"allowVolumeExpansion": False}, "2Gi", ["error"]),
        ({}, "2Gi", ["warning"]),
        ({"allowVolumeExpansion": True}, "2Gi", []),
        ({"allowVolumeExpansion": False}, "1024Mi", []),
    ],
)
def test_a_claim_grows_only_if_its_class_allows(fields, size, severities):
    fast = manifest("storage.k8s.io/v1", "StorageClass", "fast", "", provisioner="a", **fields)
    base = fleet() | {"apps/data.yaml": CLAIM, "apps/fast.yaml": fast}

    found = loud(reviewed(base, {"apps/data.yaml": CLAIM.replace("1Gi", size)}))

    assert [(e.rule, e.severity) for e in found] == [("claim-cannot-grow", e) for e in severities]


@pytest.mark.parametrize(
    ("name", "size", "severity"),
    [("other", "2Gi", "warning"), ("other", "1Gi", "error"), ("fast", "2Gi", "error")],
    ids=["it may never have grown", "it was never so small", "its class let it grow"],
)
def test_going_back_may_repair_a_growth_that_was_refused(repo, name, size, severity):
    expands = {"provisioner": "a", "allowVolumeExpansion": True}
    known = manifest("storage.k8s.io/v1", "StorageClass", name, "", **expands)
    repo.commit(fleet() | {"apps/class.yaml": known})
    *_, base, head = (
        repo.commit({"apps/data.yaml": CLAIM.replace("1Gi", each) + "---\n" + claim("small")})
        for each in ("2Gi", "3Gi", size)
    )

    assert between(repo, base, head) == [("immutable-field", severity)]


def test_the_earlier_size_of_another_claim_excuses_nothing(repo):
    def claims(own, other):
        texts = CLAIM.replace("1Gi", own), claim("other").replace("1Gi", other)
        return repo.commit({"apps/data.yaml": "---\n".join(texts)})

    repo.commit(fleet())
    claims("5Gi", "2Gi")

    assert between(repo, claims("5Gi", "3Gi"), claims("2Gi", "3Gi")) == [
        ("immutable-field", "error")
    ]


@pytest.mark.parametrize(("is_default", "holds"), [("true", []), ("false", [True])])
def test_a_class_that_is_named_later_must_be_the_default(is_default, holds):
    mark = f"  annotations: {{storageclass.kubernetes.io/is-default-class: '{is_default}'}}\n"
    fast = manifest("storage.k8s.io/v1", "StorageClass", "fast", "", provisioner="a")
    fast = fast.replace("metadata:\n", f"metadata:\n{mark}")
    base = fleet() | {"apps/data.yaml": claim("data"), "apps/fast.yaml": fast}

    assert [each.holds for each in loud(reviewed(base, {"apps/data.yaml": CLAIM}))] == holds


@pytest.mark.parametrize(("first", "severity"), [(claim("data"), "warning"), (CLAIM, "error")])
def test_dropping_a_class_may_repair_its_late_naming(repo, first, severity):
    repo.commit(fleet())
    *_, base, head = (
        repo.commit({"apps/data.yaml": text, "note": str(number)})
        for number, text in enumerate((first, CLAIM, claim("data")))
    )

    assert between(repo, base, head) == [("immutable-field", severity)]
