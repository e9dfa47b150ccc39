"""The file that Flux writes at spec.path, compared with `flux build`."""

import pytest

from ci_bot.core.yaml.values import load
from tests.support.flux_cli import flux_build
from tests.support.objects import deployment
from tests.support.repos import config_map, kustomization
from tests.support.reviews import fleet, rendered

COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]\n"
OWN_IMAGE = "resources: [web.yaml]\nimages: [{name: registry.example.com/web, newTag: 1.10}]\n"
LAYOUTS = {
    "numbers as text": (OWN_IMAGE + "namespace: no\n", {}),
    "an image is replaced whole": (
        OWN_IMAGE,
        {"images": [{"name": "registry.example.com/web", "newName": "x"}]},
    ),
    "field names ignore case": ("Resources: [web.yaml]\nnameprefix: a-\nunknown: {x: 1}\n", {}),
    "the spec replaces the file's values": (
        "resources: [web.yaml]\nnamespace: a\nnamePrefix: a-\n",
        {"targetNamespace": "b", "namePrefix": "b-", "nameSuffix": "-c"},
    ),
    "origin annotations without resources": (
        "configMapGenerator: [{name: a, literals: [b=c]}]\n",
        {},
    ),
    "an empty file": ("", {}),
    "a component beside a generated list": (None, {"components": ["../part"]}),
    "a missing component": (
        kustomization("web.yaml"),
        {"components": ["../none", "../part"], "ignoreMissingComponents": True},
    ),
    "the last of two keys": ("resources: [none.yaml]\nresources: [web.yaml]\n", {}),
    "text beyond ASCII": ('resources: [web.yaml]\ncommonAnnotations: {note: "é 🙂 \\u0085"}\n', {}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_build_is_that_of_flux(name, repo):
    own, spec = LAYOUTS[name]
    files = fleet(**spec) | {
        "apps/web.yaml": deployment("web"),
        "part/kustomization.yaml": COMPONENT,
        "part/c.yaml": config_map("c"),
    }
    files |= {} if own is None else {"apps/kustomization.yaml": own}
    repo.write(files)

    theirs = flux_build(load(files["clusters/prod/apps.yaml"]), repo.path / "apps")
    ours = rendered(files)["prod"]["flux-system/apps"]

    assert ours.faults == []
    assert isinstance(theirs, list), theirs
    applied = [each.applied() for each in ours.manifests.values()]
    assert sorted(applied, key=lambda o: o["kind"]) == sorted(theirs, key=lambda o: o["kind"])
