"""One API server for all the tests of a process, and objects to send it."""

from functools import cache

import yaml

from ci_bot.kube.apiserver.server import ApiServer


@cache
def shared_server():
    """Its supervisor removes it when the test process ends."""
    return ApiServer()


def parse(text):
    return yaml.safe_load(text)


def thing(api_version, kind, fields="", metadata="", name="a"):
    """An object from YAML in flow style."""
    head = f"apiVersion: {api_version}, kind: {kind}"
    return parse(f"{{{head}, metadata: {{name: '{name}', namespace: shop, {metadata}}}, {fields}}}")


def pod(container="", spec="", metadata=""):
    containers = f"containers: [{{name: main, image: app, {container}}}]"
    return thing("v1", "Pod", f"spec: {{{containers}, {spec}}}", metadata)


def widget(spec, fields="", metadata="", version="v1"):
    return thing(f"toys.example.com/{version}", "Widget", f"spec: {spec}, {fields}", metadata)


def widget_crd(spec_schema, root="", **spec):
    schema = parse(f"{{type: object, properties: {{spec: {spec_schema}}}, {root}}}")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.toys.example.com"},
        "spec": {
            "group": "toys.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version],
        }
        | spec,
    }
