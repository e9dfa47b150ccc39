"""Changes that were really merged, and went wrong."""

from dataclasses import replace

import pytest

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import review
from tests.support.data import outside_data, thorough
from tests.support.repos import git
from tests.support.reviews import QUICK, loud

SDS, HOME = "hmcts-sds-mistakes", "joryirving-home-ops-mistakes"


@pytest.mark.parametrize(
    ("bundle", "number", "cluster", "rule", "file"),
    [
        (SDS, 1, "prod/00", "sops-cannot-decrypt", "darts-api-function.enc.yaml"),
        pytest.param(
            SDS,
            2,
            "prod/00",
            "patch-overwrites-another",
            "cleanup-null-durations/prod.yaml",
            marks=thorough,
        ),
        pytest.param(
            SDS, 3, "dev/00", "file-not-read", "appreg-postgres-extensions.yaml", marks=thorough
        ),
        pytest.param(
            SDS, 4, "ptl/00", "broken-reference", "darts-proxy/image-repo.yaml", marks=thorough
        ),
        (HOME, 1, "main", "embedded-syntax", "litellm/app/configmap.yaml"),
        (HOME, 2, "main", "source-never-resolves", "nvidia-device-plugin/ocirepository.yaml"),
    ],
)
def test_mistake(tmp_path, bundle, number, cluster, rule, file):
    git(tmp_path, "clone", "--bare", outside_data("TEST_FLEETS") / f"{bundle}.bundle", ".")
    tag = f"mistake-{number:02}"

    with open_repository(tmp_path) as opened:
        report = review(compare(opened, f"{tag}^", tag), replace(QUICK, clusters=(cluster,)))

    (found,) = (each for each in loud(report) if each.rule == rule)
    assert found.location.file.endswith(file)
