from ci_bot.core.config.settings import read_settings
from tests.support.charts import from_repository, source
from tests.support.kubernetes import widget, widget_crd
from tests.support.repos import ci_bot, dump, manifest
from tests.support.reviews import fleet


def test_init_lists_the_hosts_that_need_credentials_and_the_kinds_without_a_crd(repo, plain):
    plain.private = True
    login = {"secretRef": {"name": "login"}}
    repo.write(
        fleet()
        | {
            "apps/charts.yaml": source("HelmRepository", "charts", f"{plain.url}/charts"),
            "apps/unused.yaml": source("HelmRepository", "own", "oci://own.invalid/a", **login),
            "apps/public.yaml": source("HelmRepository", "public", "https://public.invalid"),
            "apps/web.yaml": from_repository("1.0.0"),
            "apps/widget.yaml": dump(widget_crd("{type: object}"), widget("{}")),
            "apps/gadget.yaml": manifest("toys.example/v1", "Gadget", "a"),
        }
    )

    assert ci_bot(repo.path, "init").returncode == 0

    text = (repo.path / ".ci-bot.yaml").read_text()
    listed = [line.removeprefix("# * ") for line in text.split("\n") if line.startswith("# * ")]
    assert listed == [plain.authority, "own.invalid", "Gadget of toys.example/v1"]
    assert read_settings(text.encode()).mistakes == ()
