"""One version, wherever it is written."""

import re

import pytest

from tests.support.ci import ROOT, VERSION

PLACES = {
    "CHANGELOG.md": r"\A(?s:.*?)^## (\S+)",
    "README.md": r"ci-bot@v([\d.]+)",
    "docs/ci.md": r"ci-bot@v([\d.]+)",
    "docs/deploy.md": r"/ci-bot:([\d.]+)",
    "templates/ci-bot.yml": r"default: v([\d.]+)",
    "deploy/chart/Chart.yaml": r"^(?:version|appVersion): (.*)",
    "deploy/flux-helmrelease.yaml": r"tag: ([\d.]+)",
    "deploy/flux-kustomization.yaml": r"newTag: ([\d.]+)",
}


@pytest.mark.parametrize("file", PLACES)
def test_it_names_the_version_of_the_package(file):
    found = re.findall(PLACES[file], (ROOT / file).read_text(), re.MULTILINE)
    assert set(found) == {VERSION.removeprefix("v")}
