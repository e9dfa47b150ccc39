"""Keeps the bytecode of dataclasses' methods, which Python compiles anew at each start.

That is a third of the time to import a review. It lies beside the installed programs, and not in
the cache, which must hold nothing that is run.
"""

import atexit
import dataclasses
import marshal
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from ci_bot.core.folders import data_folder


def keep_dataclass_bytecode() -> None:
    file = data_folder() / f"dataclasses.{sys.implementation.cache_tag}.bytecode"
    compiled: dict[str, CodeType] = {}
    with suppress(OSError, EOFError, ValueError, TypeError):
        compiled.update(marshal.loads(file.read_bytes()))
    known = len(compiled)

    def run(source: str, *scopes: Any) -> None:
        if source not in compiled:
            compiled[source] = compile(source, "<string>", "exec")
        exec(compiled[source], *scopes)

    vars(dataclasses)["exec"] = run  # found before the built-in one
    atexit.register(lambda: len(compiled) > known and _save(file, marshal.dumps(compiled)))


def _save(file: Path, content: bytes) -> None:
    draft = file.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        try:
            draft.write_bytes(content)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
