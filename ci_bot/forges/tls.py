"""TLS to a forge, as lenient about a private authority as git and browsers are."""

import ssl
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context


class LenientAdapter(HTTPAdapter):
    """Python 3.13 refuses an authority without `keyUsage`, as `openssl req -x509` makes it."""

    def __init__(self) -> None:
        self._context = create_urllib3_context()
        self._context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        super().__init__()

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}
