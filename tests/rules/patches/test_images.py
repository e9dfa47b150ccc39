import pytest

from tests.support.objects import deployment
from tests.support.repos import flux_kustomization, kustomization
from tests.support.reviews import fleet, line_of, loud, only, reviewed

TOP, INNER, APPS = "apps/kustomization.yaml", "base/kustomization.yaml", "clusters/prod/apps.yaml"


def running(image):
    return {"base/web.yaml": deployment("web", {"image": image})}


def pinning(name, **fields):
    return {TOP: kustomization("../base", images=[{"name": name, "newTag": "v2"} | fields])}


BASE = fleet() | running("example.com:5000/shop/web:v1")
BASE |= {TOP: kustomization("../base"), INNER: kustomization("web.yaml")}
WEB = "example.com:5000/shop/web"


@pytest.mark.parametrize("name", ["web", "example.com:5000/shop/wbe"])
def test_an_entry_with_the_wrong_name(name):
    found = only(reviewed(BASE, pinning(name)), "image-matches-nothing")

    assert found.location[:2] == (TOP, line_of(pinning(name)[TOP], "- name"))
    assert found.fix.text == f"- name: {WEB}"


def test_an_entry_of_a_flux_kustomization():
    change = {APPS: flux_kustomization("apps", "./apps", images=[{"name": "x", "newTag": "v2"}])}

    assert only(reviewed(BASE, change), "image-matches-nothing").location.file == APPS


def test_an_image_moves_and_loses_its_pinned_tag():
    report = reviewed(BASE | pinning(WEB), running("mirror.example.com/web:v1"))

    assert "mirror.example.com/web" in only(report, "image-matches-nothing").hint


RENAMING = {INNER: kustomization("web.yaml", images=[{"name": WEB, "newName": "step"}])}
SHARED = {
    APPS: BASE[APPS] + "---\n" + flux_kustomization("api", "./api"),
    TOP: kustomization("../base", components=["../pins"]),
    "api/kustomization.yaml": kustomization("api.yaml", components=["../pins"]),
    "api/api.yaml": deployment("api"),
    "pins/kustomization.yaml": "kind: Component\nimages:\n- {name: api, newTag: v2}\n",
}


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, pinning(WEB)),
        ({}, pinning(WEB, newName="other")),
        ({}, pinning(".*/web")),
        ({}, RENAMING | pinning("step", newName="last")),
        (pinning("gone"), running(f"{WEB}:v3")),
        (pinning(WEB), running("nginx:1")),
        (SHARED, {"pins/kustomization.yaml": SHARED["pins/kustomization.yaml"].replace("2", "3")}),
    ],
)
def test_near_misses(base, change):
    assert loud(reviewed(BASE | base, change)) == []
