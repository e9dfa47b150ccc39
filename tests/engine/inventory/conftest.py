import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """These tests delete summaries, and count on those that they leave."""
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inventory"))
