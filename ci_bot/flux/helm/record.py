"""How large the Secret is in which Helm stores a release: JSON, gzipped, in base64."""

import base64
import json
import zlib
from collections.abc import Iterable

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json

_ROOM = 2**20 * 3 // 4  # before base64


def record_share(chart: Tree, values: Json, output: Iterable[str]) -> float:
    """Of what a Secret may hold. Exact only near the limit. Subcharts' files are not stored."""
    files = (chart.read(path) for path in chart.files if not path.startswith("charts/"))
    rest = json.dumps([values, "---\n".join(output)], default=str).encode()
    record = b"".join([*map(base64.b64encode, files), rest])
    size = len(record)
    for level in (1, 9):  # the quick one settles most
        if size > _ROOM * 0.9:
            size = len(zlib.compress(record, level))
    return size / _ROOM
