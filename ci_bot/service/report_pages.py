"""Serves the stored reports: to whoever has the link and, if one is required, a login."""

import gzip
import re
from ipaddress import IPv6Address, ip_address

from flask import request
from flask.typing import ResponseReturnValue
from redis import Redis

from ci_bot.core.config.service import ReportLogin, Settings
from ci_bot.core.text import code, count
from ci_bot.forges.events import matches
from ci_bot.report import html
from ci_bot.service.store.records import Page, Records, get_page

_PRIVATE = {
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",  # the address may be all that guards a report
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}
_FORMATS = {"json": "application/json", "md": "text/markdown; charset=utf-8"}
_OF_A_REQUEST = re.compile(r"(?P<forge>[^/]+)/(?P<repository>.+)/(?P<number>[0-9]{1,18})")


def answer(settings: Settings, valkey: Redis, path: str) -> ResponseReturnValue:
    """`path` is a report's id or FORGE/REPOSITORY/NUMBER, and perhaps an extension."""
    if not _is_logged_in(settings.reports):
        return _log_in_first(settings.reports)
    name, _, extension = path.rpartition(".")
    if extension not in _FORMATS:
        name, extension = path, ""
    if named := _OF_A_REQUEST.fullmatch(name):
        return _newest(settings, valkey, named, extension)
    if not (page := get_page(valkey, name, extension)):
        kept, again = count(settings.report_days, "day"), f"{settings.commands.prefix} recheck"
        return notice(
            404,
            "There is no such report",
            f"The link may be cut short, or the report has expired: each is kept for {kept}. For "
            f"a new one, comment {code(again)} on the merge request.",
        )
    return _served(page, extension)


def _newest(
    settings: Settings, valkey: Redis, named: re.Match[str], extension: str
) -> ResponseReturnValue:
    if not (settings.reports.password or settings.reports.proxy_header):
        return notice(
            403,
            "This address needs a login to be set up",
            "Anyone could guess it. Set `reports.password` or `reports.proxy_header`, or use the "
            "link in the merge request's status.",
        )
    record = Records(valkey, named["forge"], named["repository"]).get(int(named["number"]))
    page = get_page(valkey, record.report_id, extension) if record else None
    if not page or page.banner:
        why = "The merge request is not open, or its newest commit has no report yet."
        return notice(404, "There is no such report", why)
    return _served(page, extension)


def _served(page: Page, extension: str) -> ResponseReturnValue:
    headers = _PRIVATE | {"Content-Security-Policy": page.policy}
    if extension:
        headers["Content-Type"] = _FORMATS[extension]
    if page.banner:
        headers["Ci-Bot-Superseded"] = "true"
    if page.banner and not extension:
        return html.with_banner(gzip.decompress(page.gzipped).decode(), page.banner), headers
    if request.accept_encodings["gzip"]:
        return page.gzipped, headers | {"Content-Encoding": "gzip"}
    return gzip.decompress(page.gzipped), headers


def notice(status: int, title: str, message: str, **headers: str) -> ResponseReturnValue:
    policy = {"Content-Security-Policy": html.CONTENT_SECURITY_POLICY}
    return html.notice(title, message), status, _PRIVATE | policy | headers


def _is_logged_in(login: ReportLogin) -> bool:
    """Where both ways are set, either will do."""
    if not (login.password or login.proxy_header):
        return True
    return _has_the_password(login) or _is_vouched_for(login)


def _has_the_password(login: ReportLogin) -> bool:
    given = request.authorization
    if not (login.password and given and given.type == "basic"):
        return False
    pair = f"{given.username}:{given.password}".encode().decode("latin-1")
    return matches(pair, f"{login.username}:{login.password.get_secret_value()}")


def _is_vouched_for(login: ReportLogin) -> bool:
    """Anyone can send the header, so it counts only on a connection from the proxy itself."""
    if not (login.proxy_header and request.headers.get(login.proxy_header, "").strip()):
        return False
    peer = ip_address(request.remote_addr or "::")
    if isinstance(peer, IPv6Address):
        peer = peer.ipv4_mapped or peer
    return any(peer in network for network in login.proxies)


def _log_in_first(login: ReportLogin) -> ResponseReturnValue:
    title = "This report needs a login"
    if not login.password:
        return notice(403, title, "Open it through your organisation's login proxy.")
    challenge = {"WWW-Authenticate": 'Basic realm="ci-bot reports", charset="UTF-8"'}
    return notice(401, title, "Whoever runs ci-bot has the user name and password.", **challenge)
