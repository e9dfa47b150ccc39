"""On ARM64, two programs come from their makers. A server on loopback stands in for those."""

import hashlib
import io
import os
import subprocess
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER, ProgramUnavailable

SCRIPT = b"#!/bin/sh\necho released\n"


def archive(version):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in (("etcdctl", b"another"), ("etcd", SCRIPT)):
            member = tarfile.TarInfo(f"etcd-v{version}-linux-arm64/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture(params=[KUBE_APISERVER, ETCD], ids=lambda program: program.name)
def release(request, tmp_path, monkeypatch):
    """The program, pointed at loopback, with its published file and checksums."""
    program, site = request.param, tmp_path / "site"
    paths = [urlsplit(url).path for url in program.release]
    file, sums = (
        site / path.format(version=program.version, processor="arm64").lstrip("/") for path in paths
    )
    file.parent.mkdir(parents=True)
    file.write_bytes(archive(program.version) if program is ETCD else SCRIPT)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    listed = f"{'0' * 64}  {file.name.replace('arm64', 'amd64')}\n{digest}  {file.name}\n"
    sums.write_text(listed if program is ETCD else digest)
    monkeypatch.setenv("CI_BOT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(program.setting, raising=False)
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine="aarch64"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in paths)
        yield replace(program, release=urls), file, sums
        server.shutdown()


def test_a_release_with_the_published_sum_is_installed_once(release):
    program, file, _ = release
    assert subprocess.check_output([program.path()]) == b"released\n"
    file.unlink()
    assert program.path().read_bytes() == SCRIPT


@pytest.mark.parametrize(
    ("fault", "words"), [("altered", "SHA-256"), ("unlisted", "no sum for"), ("no sums", "404")]
)
def test_anything_else_is_refused_and_not_kept(release, fault, words, tmp_path):
    program, file, sums = release
    if fault == "altered":
        file.write_bytes(file.read_bytes() + b"\n")
    elif fault == "unlisted":
        sums.write_text(f"{'0' * 64}  another\n")
    else:
        sums.unlink()

    with pytest.raises(ProgramUnavailable, match=words):
        program.path()

    assert not program.is_installed
    assert list(tmp_path.glob("data/**/bin/*")) == []
