"""What the change writes for a reference to name, in a file that the cluster does not apply."""

from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.objects import ObjectId
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.relations import made_by
from ci_bot.rules.api import Change
from ci_bot.rules.references.table import Table


class Unlisted(NamedTuple):
    path: str
    # The object itself, or what its controller would make. A kustomization may add the namespace.
    target: ObjectId


def unlisted_in(change: Change, table: Table) -> Iterator[Unlisted]:
    """Only new files count: an old one may be left out on purpose."""
    if change.base is None:
        return
    tree, before = change.head.tree, change.base.tree
    plans = [each.plan for each in change.after.values() if each.plan]
    for path in sorted(tree.changed_paths(before).difference(before.files)):
        if not path.endswith((".yaml", ".yml")) or any(path in each.files_read for each in plans):
            continue
        for data in load_maps(tree.read(path)):
            identity = ObjectId.of(data)
            yield Unlisted(path, identity)
            for row in table.rows("makes", identity):
                yield from (Unlisted(path, each) for each in made_by(row, identity, data))
