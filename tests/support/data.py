"""What tests run on: how much of it, and other people's data, which is never committed."""

import os
from pathlib import Path

import pytest

# `make test` takes samples, to stay short. `make test-all` takes everything.
THOROUGH = bool(os.environ.get("TEST_THOROUGH"))
thorough = pytest.mark.skipif(not THOROUGH, reason="slow: `make test-all` runs it")


def outside_data(variable):
    """The folder that an environment variable names; skips the test if there is none."""
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"{variable} names no folder; this data belongs to others and is not committed")
    return Path(folder)
