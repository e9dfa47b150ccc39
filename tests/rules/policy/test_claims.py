"""Kubernetes' admission step PersistentVolumeClaimResize."""

import pytest

from tests.support.objects import claim
from tests.support.repos import manifest
from tests.support.reviews import fleet, loud, reviewed

CLAIM = claim("data").replace("spec:\n", "spec:\n  storageClassName: fast\n")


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
