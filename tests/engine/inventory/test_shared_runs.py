"""Streams that share one run of kustomize come back as each would alone."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_bot.core.tools.runner import cores
from ci_bot.engine.builds.context import BuildContext, PatchFailed, transformed
from ci_bot.engine.builds.documents import document
from tests.support.repos import config_map, manifest

LOCAL = {"annotations": {"config.kubernetes.io/local-config": "true"}}
LISTED = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "listed"}}
NAMESAKE = {
    "apiVersion": "v1",
    "kind": "ConfigMapList",
    "metadata": {"name": "a", "namespace": "flux-system"},
}
STREAMS = {
    "apart": [[config_map("a"), config_map("c")], [config_map("b")]],
    "one id": [[config_map("a", k="1")], [config_map("a", k="2")]],
    "one is bare": [[config_map("a", "", k="1")], [config_map("a", k="2")]],
    "one is dropped": [[manifest("v1", "ConfigMap", "a", metadata=LOCAL)], [config_map("b")]],
    "one is refused": [[config_map("a"), config_map("a", k="2")], [config_map("b")]],
    "a list has one of its own name": [
        [manifest("v1", "ConfigMapList", "a", items=[LISTED, NAMESAKE])],
        [config_map("b")],
    ],
    "one is a list": [[manifest("v1", "ConfigMapList", "a", items=[LISTED])], [config_map("b")]],
}


def printed(context, texts):
    try:
        return [each.text for each in transformed(context, [document(e) for e in texts], {})]
    except PatchFailed as error:
        return str(error)


def together(streams):
    """No thread is free until all streams wait."""
    with BuildContext() as context, ThreadPoolExecutor(len(streams)) as callers:
        builder, all_wait = context.builder, threading.Event()
        for _ in range(cores() + 1):
            builder._pool.submit(all_wait.wait)
        results = [callers.submit(printed, context, each) for each in streams]
        while len(builder._streams) < len(streams) and not any(e.done() for e in results):
            time.sleep(0.001)
        all_wait.set()
        return [each.result() for each in results], len(builder.ran)


@pytest.mark.parametrize("name", STREAMS)
def test_a_shared_run_prints_what_single_runs_do(name, tmp_path, monkeypatch):
    with BuildContext(shortcuts=False) as context:
        alone = [printed(context, each) for each in STREAMS[name]]
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))

    results, single_runs = together(STREAMS[name])

    assert results == alone
    assert (single_runs == 0) is (name == "apart")
    with BuildContext() as context:
        assert [printed(context, each) for each in STREAMS[name]] == alone
        assert context.builder.ran == []


@pytest.mark.parametrize("name", ["one id", "one is bare"])
def test_a_clash_costs_the_others_nothing(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))

    _, single_runs = together([*STREAMS[name], [config_map("b")]])

    assert single_runs == 1
