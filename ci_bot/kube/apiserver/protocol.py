"""What the supervisor and its users agree on. Quick to import, since a start waits for that."""

import json
from ipaddress import ip_network
from typing import NamedTuple

from ci_bot.core.errors import CiBotError

SERVICE_RANGES = {4: ip_network("10.96.0.0/16"), 6: ip_network("fd00:96::/112")}
FOLDER_PREFIX = "ci-bot-apiserver-"
LEFT_EMPTY = b"empty"
MESSAGE_BYTES = 2048


class ServerUnavailable(CiBotError):
    """The server gave no verdict. The message holds nothing of any object."""


class Order(NamedTuple):
    """The server that is wanted."""

    etcd: str
    program: str
    # Of the Kubernetes version that it is to be, or act as.
    minor: int
    emulates: bool
    # Making the default roles slows a start by half, so that is a server of its own.
    rbac: bool
    # It ends after one review, so its speed counts and its memory does not.
    short_lived: bool

    def message(self) -> bytes:
        return json.dumps(self).encode().ljust(MESSAGE_BYTES)
