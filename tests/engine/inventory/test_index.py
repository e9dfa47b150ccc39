"""The index finds an object however it is written, though it builds only what may hold one."""

import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ANY, CRD, ObjectId
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.clusters import clusters_of
from tests.support.charts import from_repository, own_chart, source
from tests.support.generated_charts import crd
from tests.support.hosts import chart_files
from tests.support.repos import bootstrap, flux_kustomization, kustomization, manifest

WANTED = ObjectId("toys.example.com", "Widget", "shop", "blue")
AS_WIDGET = {"target": {"kind": "Gadget"}, "patch": "- {op: replace, path: /kind, value: Widget}"}
VARIABLES = {"substitute": {"KIND": "Widget", "NAME": "blue", "GROUP": WANTED.group}}


def widget(kind="Widget", name="blue"):
    return manifest(f"{WANTED.group}/v1", kind, name, "shop")


def beside(name, files):
    own = flux_kustomization(name, f"./{name}", postBuild=VARIABLES)
    return {f"clusters/prod/{name}.yaml": own} | {f"{name}/{p}": t for p, t in files.items()}


def ask(files, question):
    with BuildContext() as context:
        [view] = clusters_of(Tree.of(bootstrap("prod") | files), context)
        return question(view)


WAYS = {
    "plainly": {"a.yaml": widget()},
    "kind by variable": {"a.yaml": widget(kind="${KIND}")},
    "name by variable": {"a.yaml": widget(name="${NAME}")},
    "group by variable": {"a.yaml": widget().replace(WANTED.group, "${GROUP}")},
    "kind by patch": {
        "a.yaml": widget(kind="Gadget"),
        "kustomization.yaml": kustomization("a.yaml", patches=[AS_WIDGET]),
    },
    "name in parts": {
        "a.yaml": widget(name="ue"),
        "kustomization.yaml": kustomization("a.yaml", namePrefix="bl"),
    },
}
QUESTIONS = {
    "applied": lambda view: [view.applied(WANTED)],
    "copies": lambda view: view.copies(WANTED),
    "of its kind": lambda view: view.of_kind(*WANTED.group_kind),
    "of its group": lambda view: view.of_kind(WANTED.group, ANY),
    "in its namespace": lambda view: view.of_kind(ANY, ANY, WANTED.home),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_question_finds_it(way):
    answers = {name: ask(beside("toys", WAYS[way]), each) for name, each in QUESTIONS.items()}

    found = {name: [each and each.id for each in some] for name, some in answers.items()}
    assert found == {name: [WANTED] for name in QUESTIONS}


def test_the_nearest_owner_counts_whichever_was_built_first():
    def owner(view):
        view.render(next(each for each in view.kustomizations.values() if each.id.name == "b"))
        return view.applied(WANTED).owner.id.name

    assert ask(beside("a", WAYS["plainly"]) | beside("b", WAYS["plainly"]), owner) == "a"


def making(text, **spec):
    return own_chart(chart_files(templates={"a.yaml": text}), **spec)


@pytest.mark.parametrize(
    ("text", "lacked", "made"),
    [
        (widget(), WANTED._replace(namespace="mail"), WANTED),
        (widget(), WANTED._replace(group="games.test"), WANTED),
        (
            crd(WANTED.group),
            ObjectId(*CRD, "", "*.games.test"),
            ObjectId(*CRD, "", "*.toys.example.com"),
        ),
    ],
    ids=["namespace", "group", "group of a CRD"],
)
def test_a_no_answers_no_other_question(text, lacked, made, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))

    found = ask(making(text), lambda view: [len(list(view.matching(e))) for e in (lacked, made)])

    assert found == [0, 1]


@pytest.mark.parametrize(
    "files",
    [
        making(widget(), valuesFrom=[{"kind": "Secret", "name": "by-hand"}]),
        making("")
        | {"apps/web.yaml": from_repository("1.0.0")}
        | {"apps/charts.yaml": source("HelmRepository", "charts", "https://charts.invalid")},
    ],
    ids=["values", "chart"],
)
def test_a_summary_ends_no_doubt(files):
    def is_in_doubt(view):
        view.of_kind(*WANTED.group_kind)
        return bool(view.doubt(WANTED._replace(name="red")))

    assert [ask(files, is_in_doubt) for _ in ("cold", "warm")] == [True, True]
