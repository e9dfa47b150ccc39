"""A job with nothing installed gets only the programs that its change needs."""

import pytest

from ci_bot.core.tools import programs
from ci_bot.core.tools.programs import ETCD, HELM, KUBE_APISERVER, KUSTOMIZE
from ci_bot.kube.apiserver.server import ApiServer
from tests.support.charts import own_chart, release
from tests.support.repos import config_map
from tests.support.reviews import reviewed

SETTINGS = config_map("settings", colour="blue")
FLEET = own_chart() | {"apps/settings.yaml": SETTINGS}
SERVER = {"etcd", "kube-apiserver"}


@pytest.mark.parametrize(
    ("change", "needed"),
    [
        ({"README.md": "A fleet.\n"}, set()),
        ({"apps/settings.yaml": f"# A comment\n{SETTINGS}"}, set()),
        ({"apps/settings.yaml": config_map("settings", colour="red")}, SERVER),
        ({"apps/web.yaml": release(values={"greeting": "hi"})}, {"helm", *SERVER}),
    ],
    ids=["prose", "a comment", "an object", "a release"],
)
def test_only_what_the_change_needs_is_installed(change, needed, tmp_path, monkeypatch):
    ours = {each.name: each.path() for each in (KUSTOMIZE, HELM, KUBE_APISERVER, ETCD)}
    installed = set()

    def lend(program, prefix):
        installed.add(program.name)
        prefix.mkdir()
        (prefix / "bin").symlink_to(ours[program.name].parent)

    monkeypatch.setattr(programs, "_download", lend)
    for folder in ("DATA", "CACHE"):
        monkeypatch.setenv(f"CI_BOT_{folder}_DIR", str(tmp_path / folder))
    with ApiServer(for_one_review=True) as server:
        assert reviewed(FLEET, change, apiserver=server).verdict == "pass"
    assert installed - {"kustomize"} == needed
