"""Versions of Kubernetes and Flux, as major and minor."""

import re

Version = tuple[int, int]


def parse_version(text: str) -> Version | None:
    """1.31, v1.31.4 and 1.31.4-eks-1 are all (1, 31)."""
    found = re.match(r"v?(\d{1,4})\.(\d{1,4})", text)
    return (int(found[1]), int(found[2])) if found else None
