import pytest

from ci_bot.core.yaml.values import load
from ci_bot.flux.helm.resource_sets import combined_inputs, render


def resource_set(**spec):
    return {"kind": "ResourceSet", "metadata": {"name": "my-apps", "namespace": "a"}, "spec": spec}


def rendered(**spec):
    data = resource_set(**spec)
    return render(data, combined_inputs(data, []))


def test_templates_run_once_for_each_input():
    resource = {
        "count": "<< inputs.count | int >>",
        "text": "<< inputs.count | quote >>",
        "kept": 'a: {{ .Values.x }} << get inputs "none" | default ">>" >>',
    }
    text = """slug: << inputs.name | slugify >>
by: << inputs.provider.name >>
<<- range $each := inputs.list >>
<< $each.key >>: {<< .key >>: << inputs.count >>}
<<- end >>
all: <<- toYaml inputs.list | nindent 2 >>"""
    inputs = [{"name": "Feature/One!", "count": n, "list": [{"key": "k"}]} for n in (1, 2)]
    pieces = rendered(resources=[resource], resourcesTemplate=text, inputs=inputs)
    assert [piece.field[1] for piece in pieces] == ["resources"] * 2 + ["resourcesTemplate"] * 2
    assert load(pieces[1].text) == {"count": 2, "text": "2", "kept": "a: {{ .Values.x }} >>"}
    assert load(pieces[2].text) == {
        "slug": "feature-one",
        "by": "my-apps",
        "k": {"k": 1},
        "all": [{"key": "k"}],
    }


def test_a_missing_key_fails_as_in_the_operator():
    failure = rendered(resourcesTemplate="a: b\nc: << inputs.m.typo >>", inputs=[{"m": {"k": 1}}])
    assert (failure.field, failure.line) == (("spec", "resourcesTemplate"), 2)
    assert (failure.problem, failure.unsupported) == ('map has no entry for key "typo"', False)
    assert rendered(resourcesTemplate="\na: << inputs.a").line == 2


def test_permutations():
    data = resource_set(inputs=[{"a": 1}, {"a": 2}], inputStrategy={"name": "Permute"})
    provider = {"metadata": {"name": "env"}, "spec": {"defaultValues": {"b": 3}}}
    inputs = combined_inputs(data, [provider])
    assert [(each["my_apps"]["a"], each["env"]["b"]) for each in inputs] == [(1, 3), (2, 3)]


def test_a_set_without_inputs_of_its_own_is_an_empty_provider():
    data = resource_set(inputStrategy={"name": "Permute", "includeEmptyProviders": True})
    assert combined_inputs(data, [{"metadata": {"name": "env"}}]) == []


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        ("if false >><< tpl `a` . >><< end", 'function "tpl" not defined'),
        ("inputs.A | kebabcase", 'function "kebabcase" not defined'),
        ("inputs.B", 'map has no entry for key "B"'),
        (".A", 'map has no entry for key "A"'),
    ],
)
def test_what_only_helm_would_take_fails(action, problem):
    failure = rendered(resourcesTemplate=f"a: b\nc: << {action} >>", inputs=[{"A": "x"}])
    assert (failure.problem, failure.line, failure.unsupported) == (problem, 2, False)


def test_words_that_are_no_functions():
    text = """a: <<- /* required */>> << $tpl := "now" >><< printf "%s%v" $tpl 1e3 >>
b: << (toDate "2006" "2020").Year >>"""
    assert load(rendered(resourcesTemplate=text)[0].text) == {"a": "now1000", "b": 2020}
