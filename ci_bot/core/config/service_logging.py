"""The service's log: one line an entry, naming the delivery and merge request that it is about."""

import json
import logging
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from ci_bot.core.text import printable

_context: ContextVar[Mapping[str, str] | None] = ContextVar("context", default=None)


def start(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("ci_bot", "workers"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def about(**ids: str) -> Iterator[None]:
    token = _context.set({name: value for name, value in ids.items() if value})
    try:
        yield
    finally:
        _context.reset(token)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        level, message = record.levelname.lower(), record.getMessage()
        details = dict(_context.get() or {})
        if record.exc_info and record.exc_info[0]:
            # Not the exception's text, which may quote a Secret from a manifest.
            frames = traceback.extract_tb(record.exc_info[2])
            calls = ("/".join(Path(f.filename).parts[-2:]) + f":{f.lineno}" for f in frames)
            details |= {"exception": record.exc_info[0].__name__, "trace": ">".join(calls)}
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **details})
        pairs = (f"{name}={value}" for name, value in details.items())
        return printable(" ".join((time, f"{level:7}", message, *pairs)))
