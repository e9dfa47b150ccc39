"""Adds up what the workloads of a namespace take of its quotas."""

import re
from collections.abc import Iterator
from decimal import Decimal

from ci_bot.core.objects import map_at
from ci_bot.core.structs import struct
from ci_bot.rules.api import Manifest, PodVerdict, Workload

_QUANTITY = re.compile(r"\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?")
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = "KMGTPE"


@struct
class Demand:
    quota: Manifest
    resource: str
    hard: Decimal
    # Of each object, with all its replicas.
    shares: dict[Manifest, Decimal]

    @property
    def total(self) -> Decimal:
        return sum(self.shares.values(), Decimal(0))

    def shown(self, number: Decimal) -> str:
        if "memory" in self.resource or "storage" in self.resource:
            for power in range(len(_BINARY), 0, -1):
                if number and number % 1024**power == 0:
                    return f"{number // 1024**power:f}{_BINARY[power - 1]}i"
        return f"{number.normalize():f}"


def demands(quotas: list[Manifest], verdicts: dict[Manifest, PodVerdict]) -> Iterator[Demand]:
    """The least that is taken at all times: without jobs, and without a roll-out's extra pods."""
    for position, quota in enumerate(quotas):
        for resource, written in map_at(quota.data, "spec", "hard").items():
            shares = {
                manifest: taken * Workload(manifest).replicas
                for manifest, verdict in verdicts.items()
                if verdict.usage and manifest.id.group != "batch"
                if (taken := quantity(verdict.usage[position].get(resource)))
            }
            if (hard := quantity(written)) is not None:
                yield Demand(quota, resource, hard, shares)


def quantity(written: object) -> Decimal | None:
    found = _QUANTITY.fullmatch(str(written))
    if not found:
        return None
    number, binary, decimal, exponent = found.groups()
    if binary:
        return Decimal(number) * (1 << 10 * (_BINARY.index(binary) + 1))
    return Decimal(number).scaleb(_EXPONENTS[decimal] if decimal else int(exponent or 0))
