"""The CI templates keep the folders that hold programs and charts, and no others."""

from pathlib import Path

import pytest
import yaml

from ci_bot.core.folders import data_folder
from ci_bot.flux.fetching.downloads import Downloads

TEMPLATES = Path(__file__).parents[2] / "deploy/ci"


@pytest.mark.parametrize("system", ["github-actions", "gitlab-ci"])
def test_the_cached_paths_are_those_in_use(system, tmp_path, monkeypatch):
    template = yaml.safe_load((TEMPLATES / f"{system}.yaml").read_text())
    for name in ("CI_BOT_DATA_DIR", "CI_BOT_CACHE_DIR", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    if job := template.get("ci-bot"):
        for name, value in job["variables"].items():
            monkeypatch.setenv(name, value.replace("$CI_PROJECT_DIR", str(tmp_path)))
        paths = [tmp_path / path for cache in job["cache"] for path in cache["paths"]]
    else:
        paths = [Path(p).expanduser() for p in template["jobs"]["ci-bot"]["env"]["CACHED"].split()]

    Downloads("user", offline=False).write(("chart",), b"content")

    [chart] = (file for file in tmp_path.rglob("*") if b"content" in _content(file))
    assert paths == [data_folder() / "programs", chart.parent]


def _content(path):
    return path.read_bytes() if path.is_file() else b""
