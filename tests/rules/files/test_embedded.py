import pytest

from tests.support.repos import kustomization
from tests.support.reviews import fleet, loud, only, reviewed


def holding(key, text):
    body = "".join(f"    {line}\n" for line in text.split("\n"))
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, namespace: default}\n"
    return {"apps/web.yaml": f"{head}data:\n  {key}: |\n{body}"}


@pytest.mark.parametrize(
    ("key", "old", "new", "rule", "line"),
    [
        ("a.yaml", "a: 1\nb: [1]\nc: 2", "a: 1\nb: [1\nc: 2", "embedded-syntax", 2),
        ("a.json", '{"a": 1,\n"b": 2}', '{"a": 1\n"b": 2}', "embedded-syntax", 2),
        ("a.toml", "a = 1\nb = 2", "a = 1\na = 2", "embedded-syntax", 2),
        ("roles", "- a: 1\n- b: 2", "- a: 1\n b: 2", "embedded-syntax", 2),
        ("a.yml", "a:\n  b: 1", "a:\n  b: 1\n  b: 2", "embedded-duplicate-key", 3),
        ("a.json", '{"a": 1}', '{"a": 1,\n"a": 2}', "embedded-duplicate-key", 2),
    ],
)
def test_broken(key, old, new, rule, line):
    found = only(reviewed(fleet() | holding(key, old), holding(key, new)), rule)

    assert found.location[:2] == ("apps/web.yaml", 5 + line)


def test_a_generators_file_is_blamed_across_its_hash():
    generator = {"name": "web", "namespace": "default", "files": ["app.json"]}
    base = fleet() | {
        "apps/kustomization.yaml": kustomization(configMapGenerator=[generator]),
        "apps/app.json": '{\n"a": [1]\n}\n',
    }

    found = only(reviewed(base, {"apps/app.json": '{\n"a": [1,]\n}\n'}), "embedded-syntax")

    assert found.location[:2] == ("apps/app.json", 2)


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("a.yaml", "a: [1", "a: [2"),
        ("a.yaml", "a: 1\na: 2", "b: 0\na: 1\na: 3"),
        ("a.yaml", "a: 1", "a: !secret b\n---\na: 2"),
        ("a.yaml", "a: 1", "{{- if .b }}\na: 1\n{{- end }}"),
        ("a.json", '{"a": 1}', '{"a": ${PORT}}'),
        ("motd", "Note: hello\nOwner: us", "Note: hello: you\nOwner: us"),
        ("a.conf", "a: 1", "a: [1"),
    ],
)
def test_near_misses(key, old, new):
    assert loud(reviewed(fleet() | holding(key, old), holding(key, new))) == []
