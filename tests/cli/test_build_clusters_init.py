import json
import re

import yaml

from ci_bot.core.config.settings import read_settings
from tests.support.repos import ci_bot, config_map, flux_kustomization, kustomization, secret
from tests.support.reviews import fleet

FILES = fleet(postBuild={"substituteFrom": [{"kind": "Secret", "name": "outside"}]}) | {
    "apps/a.yaml": config_map("a", host="web.${DOMAIN}") + "---\n" + secret("s", key="in-clear"),
    "clusters/prod/broken.yaml": flux_kustomization("broken", "./broken"),
    "clusters/prod/other.yaml": flux_kustomization("other", "./", source="elsewhere"),
    "broken/kustomization.yaml": kustomization("none.yaml"),
}


def test_clusters_gives_the_state_of_each_kustomization(repo):
    repo.write(FILES)

    (cluster,) = json.loads(ci_bot(repo.path, "clusters", "--format", "json").stdout)

    assert (cluster["name"], cluster["path"], cluster["follows"]) == (
        "prod",
        "clusters/prod",
        "branch main",
    )
    assert {
        each["name"]: (each["status"], each["objects"]) for each in cluster["kustomizations"]
    } == {
        "flux-system/flux-system": ("rendered", 5),
        "flux-system/apps": ("rendered", 2),
        "flux-system/broken": ("failed", 0),
        "flux-system/other": ("not-checked", 0),
    }


def test_build_prints_secrets_and_leaves_unknown_values_as_placeholders(repo):
    repo.write(FILES)

    done = ci_bot(repo.path, "build", "--cluster", "prod", "--kustomization", "flux-system/apps")

    settings, credentials = yaml.safe_load_all(done.stdout)
    assert done.returncode == 0
    assert settings["data"] == {"host": "web.${DOMAIN}"}
    assert settings["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] == "apps"
    assert credentials["stringData"] == {"key": "in-clear"}


def test_build_says_what_it_leaves_out(repo):
    repo.write(FILES)

    done = ci_bot(repo.path, "build", "--cluster", "prod", "--format", "json")

    assert (done.returncode, len(json.loads(done.stdout))) == (1, 7)
    assert "broken/kustomization.yaml:4: error" in done.stderr
    assert "flux-system/other is left out" in done.stderr


def test_init_writes_a_file_that_is_valid_with_and_without_its_examples(repo):
    repo.write(FILES)

    assert ci_bot(repo.path, "init").returncode == 0

    text = (repo.path / ".ci-bot.yaml").read_text()
    uncommented = read_settings(re.sub(r"(?m)^# (?=[a-z_]+:| )", "", text).encode())
    assert read_settings(text.encode()).mistakes == uncommented.mistakes == ()
    assert uncommented.settings.clusters["prod"].path == "clusters/prod"
    assert list(uncommented.settings.variables) == ["DOMAIN"]
    assert uncommented.settings.sources[0].name == "elsewhere"
    assert "--force" in ci_bot(repo.path, "init").stderr


def test_init_suggests_roots_where_no_cluster_is_found(repo):
    repo.write({"clusters/edge/apps.yaml": flux_kustomization("apps", "./apps")})

    assert "no cluster" in ci_bot(repo.path, "init").stderr
    assert "path: clusters/edge" in (repo.path / ".ci-bot.yaml").read_text()


def test_path_names_a_root_from_any_folder_of_the_repository(repo):
    apps = flux_kustomization("apps", "./apps", "config")
    repo.write({"envs/x/apps.yaml": apps, "apps/a.yaml": config_map("a")})

    built = ci_bot(repo.path / "envs", "build", "--path", "x", "--format", "json")
    outside = ci_bot(repo.path, "clusters", "--path", "..")

    assert [each["metadata"]["name"] for each in json.loads(built.stdout)] == ["apps", "a"]
    assert outside.returncode == 2
    assert "outside the repository" in outside.stderr


def test_clusters_says_which_root_is_inferred(repo):
    apps = flux_kustomization("apps", "./apps")
    repo.write({"clusters/edge/apps.yaml": apps, "apps/a.yaml": config_map("a")})

    assert "The root is inferred: nothing in git applies it" in ci_bot(repo.path, "clusters").stdout
