import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_bot.core.errors import CiBotError
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.runner import quota


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CI_BOT_CACHE_MEGABYTES", "1")
    return tmp_path / "cache"


def test_it_stays_within_its_limit_and_keeps_what_is_used(folder):
    Cache("a").put("used", b"x")
    for number in range(100):
        Cache("b").put(str(number), bytes(50_000))
        assert Cache("a").get("used") == b"x"

    assert sum(path.stat().st_size for path in folder.rglob("*")) <= 1 << 20
    assert (Cache("b").get("0"), Cache("b").get("99")) == (None, bytes(50_000))


def test_a_reader_never_sees_half_an_entry(folder, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_MEGABYTES", "100")
    values = [bytes([number]) * 100_000 for number in range(8)]

    def write_and_read(value):
        Cache("a").put("key", value)
        return Cache("a").get("key")

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, values * 10)) <= set(values)


def test_what_a_killed_writer_left_is_cleared_away(folder):
    cache = Cache("a")
    (draft := folder / "entries/a/left.draft").write_bytes(b"half")
    os.utime(draft, (0, 0))

    cache.put("large", bytes(200_000))

    assert not draft.exists()


def test_it_is_private_even_in_an_open_folder(folder):
    folder.mkdir(mode=0o777)
    Cache("a")

    assert (folder / "entries").stat().st_mode & 0o077 == 0


def test_a_wrong_limit_is_named(folder, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_MEGABYTES", "2G")

    with pytest.raises(CiBotError, match="CI_BOT_CACHE_MEGABYTES"):
        Cache("a")


@pytest.mark.parametrize(("text", "cores"), [("150000 100000\n", 2), ("max 100000\n", None)])
def test_a_containers_cpu_limit_counts(tmp_path, text, cores):
    (tmp_path / "cpu.max").write_text(text)

    assert quota(tmp_path) == cores
