from tests.support.service import (  # noqa: F401
    bot,
    forges,
    gitea_server,
    host,
    shared,
    valkey,
    valkey_url,
)
