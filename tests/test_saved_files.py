"""Files as people save them: the clean file's result, or a message that names the cause."""

import pytest

from ci_bot.core.config import service_loader
from ci_bot.core.config.settings import read_settings
from tests.support.repos import ci_bot, config_map, kustomization
from tests.support.reviews import changes, fleet, loud, only, reviewed

WEB = f"{config_map('web', greeting='olá')}---\n{config_map('more')}"
LIST = kustomization("web.yaml")
BASE = fleet() | {"apps/web.yaml": WEB, "apps/kustomization.yaml": LIST}
SETTINGS = "variables:\n  CITY: Zürich\nunchecked_blocks: true\n"
SERVICE = "status_name: café\ngitlab:\n  url: https://gitlab.example.com\n"

HARMLESS = {
    "byte order mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "markers": lambda text: f"---\n{text}---\n# The end\n".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").rstrip().encode(),
}
DAMAGED = {
    "no-break space": lambda text: text.replace(":\n  ", ":\n\xa0 ").replace(": ", ":\xa0", 1),
    "code fence": lambda text: f"```yaml\n{text}```\n",
    "tab character": lambda text: text.replace("\n  ", "\n\t", 1),
    "not UTF-8": lambda text: text.encode("cp1252"),
}


def service(folder, content):
    (folder / "app.yaml").write_bytes(as_bytes(content))
    return service_loader.load(folder / "app.yaml", {})


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.mark.parametrize("saved", HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_way_of_saving_changes_nothing(saved, tmp_path):
    report = reviewed(BASE, {path: saved(text) for path, text in BASE.items()})

    assert (loud(report), changes(report)) == ([], set())
    assert read_settings(saved(SETTINGS)).settings.variables == {"CITY": "Zürich"}
    assert service(tmp_path, saved(SERVICE)) == service(tmp_path, SERVICE)


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named(cause, tmp_path):
    damaged = DAMAGED[cause]

    assert cause in only(reviewed(BASE, {"apps/web.yaml": damaged(WEB)}), "invalid-yaml").message
    assert cause in read_settings(as_bytes(damaged(SETTINGS))).mistakes[0].message
    with pytest.raises(service_loader.BadSettings, match=cause):
        service(tmp_path, damaged(SERVICE))


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("apps/web.yaml", WEB.encode("utf-16"), "UTF-16"),
        ("apps/web.yaml", WEB.replace("\n", "\r"), "CR alone"),
        ("apps/kustomization.yaml", f"---\n# Apps\n---\n{LIST}", "first YAML document"),
        (".sourceignore", "docs/\n".encode("utf-8-sig"), "byte order mark"),
        (".sourceignore", "docs/\n".encode("utf-16"), "UTF-16"),
    ],
    ids=range(5),
)
def test_what_flux_silently_leaves_unread_is_named(path, content, cause):
    assert cause in only(reviewed(BASE, {path: content}), "file-partly-read").message


def test_accents_and_spaces_in_paths():
    name = "Café (copy 2)/menu du jour.yaml"
    change = {f"apps/{name}": config_map("menu"), "apps/kustomization.yaml": f"{LIST}- {name}\n"}

    report = reviewed(BASE, change)

    assert (loud(report), changes(report)) == ([], {"prod added ConfigMap/default/menu"})


@pytest.mark.parametrize("name", ["Cafe\u0301.yaml", "café.yaml", "Café.YAML"])
def test_a_name_that_matches_only_on_a_laptop_is_pointed_out(name):
    change = {f"apps/{name}": config_map("menu"), "apps/kustomization.yaml": f"{LIST}- Café.yaml\n"}

    [finding] = loud(reviewed(BASE, change))

    assert finding.blocks
    assert name in finding.message + finding.hint


@pytest.mark.parametrize(
    ("change", "rule", "hint"),
    [
        ({"apps/menu.YAML": config_map("menu")}, "file-not-read", "end in `.yaml`"),
        ({"apps/Kustomization.yaml": LIST}, "not-a-manifest", "in lower case"),
        ({"apps/web.yaml": "data: ["}, "invalid-yaml", ""),
    ],
)
def test_a_file_in_a_scanned_folder(change, rule, hint):
    assert hint in only(reviewed(fleet() | {"apps/web.yaml": WEB}, change), rule).hint


def test_a_locale_without_utf_8(repo, monkeypatch):
    repo.commit(fleet() | {"apps/web.yaml": WEB})
    repo.write({"apps/菜单.yaml": config_map("menu", dish="crème")})
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)

    done = ci_bot(repo.path, "check", "--offline", "--no-apiserver")

    assert (done.returncode, "crème" in done.stdout) == (0, True), done.stderr


def test_a_section_written_twice_does_not_lose_the_first(tmp_path):
    with pytest.raises(service_loader.BadSettings, match="4: `gitlab` is set twice"):
        service(tmp_path, f"{SERVICE}gitlab:\n  pipeline_wait: 1\n")
