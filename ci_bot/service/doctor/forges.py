"""Checks the credentials for each forge, and a repository's set-up."""

from collections.abc import Iterator

from redis import Redis

from ci_bot.core.config.service import FORGE_NAMES, ForgeName, Settings
from ci_bot.core.config.service_loader import advice, variable
from ci_bot.core.git.mirror import FetchFailed, Mirror
from ci_bot.forges.audit import Audit
from ci_bot.forges.diagnosis import Diagnosis
from ci_bot.forges.errors import ForgeError
from ci_bot.forges.registry import FORGES, connect
from ci_bot.service.store.tasks import Tasks


def in_use(settings: Settings) -> list[ForgeName]:
    return [name for name in FORGE_NAMES if settings.forge(name).can_log_in]


def credentials(settings: Settings) -> Iterator[Diagnosis]:
    if lines := advice(settings):
        yield Diagnosis("problem", "settings", "A forge's settings are missing.", "\n".join(lines))
    for name in in_use(settings):
        try:
            user = connect(settings, name, "no/repository").me
            yield Diagnosis("ok", name, f"Logged in to {settings.forge(name).url} as {user.name}.")
        except ForgeError as error:
            yield Diagnosis("problem", name, str(error), _remedy(settings, name, error))


def repository(
    settings: Settings, name: ForgeName, path: str, branch: str, valkey: Redis | None
) -> Iterator[Diagnosis]:
    own = settings.forge(name)
    if not own.allows(path):
        ill = "It is not on the allow-list, so its webhooks are ignored."
        yield Diagnosis("problem", path, ill, f"Add it to {name}.repositories.")
    if fleet := own.fleet_of(path):
        yield _readable(settings, name, *fleet)[0]
    diagnosis, branch = _readable(settings, name, path, branch)
    yield diagnosis
    if diagnosis.level == "ok":
        was_heard = valkey is not None and path.lower() in Tasks(valkey).repositories(name)
        try:
            yield from FORGES[name].examine(Audit(settings, name, path, branch, was_heard))
        except ForgeError as error:
            yield Diagnosis("problem", path, str(error), _remedy(settings, name, error))


def _readable(settings: Settings, name: ForgeName, path: str, branch: str) -> tuple[Diagnosis, str]:
    forge = connect(settings, name, path)
    try:
        default = forge.home().default_branch
        Mirror(forge.remote).probe(branch := branch or default)
    except ForgeError as error:
        return Diagnosis("problem", path, str(error), _remedy(settings, name, error)), branch
    except FetchFailed as error:
        remedy = "Check that the branch exists, and that the token may read the code over HTTP."
        return Diagnosis("problem", path, str(error), remedy), branch
    return Diagnosis("ok", path, f"The bot can fetch {branch}."), branch


def _remedy(settings: Settings, name: ForgeName, error: ForgeError) -> str:
    is_app = settings.forge(name).is_app
    if is_app and (error.status == 401 or "private_key" in str(error)):
        return f"Check {name}.app_id and {name}.private_key, and this machine's clock."
    if error.status == 401:
        return f"Create a new token (docs/{name}.md), and set {variable(name, 'token')}."
    if error.status in (403, 404):
        access = "install the App there" if is_app else "give the bot and its token access"
        return f"Check the spelling and {name}.url, and {access} (docs/{name}.md)."
    return f"Check {name}.url and the network. For a private CA, set {name}.ca_file."
