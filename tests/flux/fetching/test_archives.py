import gzip
import io
import tarfile

import pytest

from ci_bot.core.config.sources import SourceSettings
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.archives import unpack
from tests.support.hosts import archive

SETTINGS = SourceSettings(max_unpacked_bytes=100_000)


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", "x" * 300], ids=lambda n: n[:9])
def test_no_path_leaves_the_folder(name):
    with pytest.raises(failures.Broken, match="the archive holds"):
        unpack(archive({name: ""}), SETTINGS)


def test_links_are_left_out():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.REGTYPE):
            member = tarfile.TarInfo(f"./{kind.decode()}")
            member.type, member.linkname = kind, "../outside"
            tar.addfile(member)
    assert unpack(content.getvalue(), SETTINGS) == {"0": b""}


def test_a_small_download_cannot_unpack_to_much():
    with pytest.raises(failures.TooLarge):
        unpack(gzip.compress(bytes(10_000_000)), SETTINGS)


@pytest.mark.parametrize(
    "content", [b"", b"text", archive({"a": "b"})[:-20], archive({"a": "", "a/b": ""})], ids=len
)
def test_what_is_no_archive(content):
    with pytest.raises(failures.Broken):
        unpack(content, SETTINGS)
