import pytest

from tests.support.objects import deployment
from tests.support.repos import kustomization
from tests.support.reviews import fleet, line_of, loud, only, reviewed

TOP, INNER = "apps/kustomization.yaml", "base/kustomization.yaml"
BASE = fleet() | {
    TOP: kustomization("../base"),
    INNER: kustomization("web.yaml"),
    "base/web.yaml": deployment("web"),
}
TWICE = "commonAnnotations: {a: b}\ncommonAnnotations: {c: d}\n"


def with_text(file, text):
    return {file: BASE[file] + text}


@pytest.mark.parametrize(
    ("file", "text", "on_line", "fixed"),
    [
        (TOP, TWICE, "{c: d}", None),
        (INNER, TWICE, "{c: d}", None),
        (TOP, "namePrefx: a-\n", "namePrefx", "namePrefix: a-"),
        (TOP, "images:\n- name: web\n  newTag: 1.10\n", "1.10", '  newTag: "1.10"'),
    ],
)
def test_what_flux_reads_otherwise(file, text, on_line, fixed):
    change = with_text(file, text)

    found = only(reviewed(BASE, change), "kustomization-misread")

    assert found.location[:2] == (file, line_of(change[file], on_line))
    assert (found.fix and found.fix.text) == fixed


def test_below_the_top_file_an_unknown_field_is_only_the_error():
    only(reviewed(BASE, with_text(INNER, "namePrefx: a-\n")), "invalid-kustomization")


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, with_text(TOP, "images:\n- name: web\n  newTag: 1.5\n")),
        ({}, with_text(TOP, "shared: &a {a: b}\ncommonAnnotations: *a\n")),
        (with_text(TOP, TWICE), with_text(TOP, f"namePrefix: a-\n{TWICE}")),
    ],
)
def test_near_misses(base, change):
    assert loud(reviewed(BASE | base, change)) == []
