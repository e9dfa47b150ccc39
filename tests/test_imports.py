"""No module imports itself by way of others, not even for typing or inside a function."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_circle_of_imports():
    graph = grimp.build_graph("ci_bot", "workers", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_rules_see_the_engine_only_through_their_api():
    graph = grimp.build_graph("ci_bot", cache_dir=None)
    rules = graph.find_descendants("ci_bot.rules") - {"ci_bot.rules.api"}
    imported = {each for rule in rules for each in graph.find_modules_directly_imported_by(rule)}
    assert [each for each in imported if each.startswith("ci_bot.engine")] == []
