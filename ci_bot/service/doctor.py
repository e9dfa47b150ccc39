"""Checks the service's set-up, and names the remedy for each fault. It writes to no forge."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError, ResponseError
from rq import Worker

from ci_bot.core.config.service import Settings, section_of
from ci_bot.core.config.service_loader import advice, forge_setting, forge_variable
from ci_bot.core.config.source_loader import idle_credentials
from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import cache_folder, data_folder, private_folder
from ci_bot.core.git.command import Git
from ci_bot.core.git.mirror import Mirror, MirrorFetchFailed
from ci_bot.core.text import count
from ci_bot.core.tools import confine
from ci_bot.core.tools.programs import ETCD, HELM, KUBE_APISERVER, KUSTOMIZE, VALKEY, Program
from ci_bot.core.tools.runner import run_confined
from ci_bot.forges.audit import Audit, Diagnosis, judged
from ci_bot.forges.errors import ForgeError
from ci_bot.forges.events import NO_REPOSITORY
from ci_bot.forges.registry import FORGES, connect
from ci_bot.service.store import connection
from ci_bot.service.store.tasks import Tasks

_OLDEST_GIT = (2, 38)
_LONGEST_QUOTE = 200
_LEAST_FREE = 1 << 30


def diagnoses(
    settings: Settings, forge: str | None, path: str | None, branch: str
) -> Iterator[Diagnosis]:
    yield from _programs(settings)
    yield _folder("cache", cache_folder(), "CI_BOT_CACHE_DIR")
    yield _folder("temporary files", Path(tempfile.gettempdir()), "TMPDIR")
    valkey, about_it = _shared_store(settings)
    yield from about_it
    yield from _credentials(settings)
    yield from (Diagnosis("warning", "sources", line) for line in idle_credentials(settings))
    yield from _live_clusters(settings, forge, path)
    if path and forge:
        yield from _repository(settings, forge, path, branch, valkey)


def _live_clusters(settings: Settings, forge: str | None, path: str | None) -> Iterator[Diagnosis]:
    every = [each for name in in_use(settings) for each in settings.forge(name).live]
    if live := settings.live_clusters(forge, path) if forge and path else every:
        from ci_bot.service.live_doctor import live_clusters  # slow to import

        yield from live_clusters(live)


def _programs(settings: Settings) -> Iterator[Diagnosis]:
    yield _git()
    yield from map(_program, (KUSTOMIZE, HELM))
    if settings.apiserver:
        yield from map(_program, (ETCD, KUBE_APISERVER))
    if not settings.redis_url:
        yield _program(VALKEY)
    yield judged(
        confine.landlock_version(),
        "Landlock",
        "kustomize and helm are confined.",
        "This kernel has none, so kustomize and helm run unconfined and forks are not rendered.",
        "Use Linux 5.13 or later with Landlock enabled, and let the container make its calls.",
        "warning",
    )


def _shared_store(settings: Settings) -> tuple[Redis | None, list[Diagnosis]]:
    """Also the connection, if there is one to be had."""
    if not settings.redis_url:
        socket = (settings.valkey_dir or data_folder() / "valkey").expanduser() / "valkey.sock"
        valkey = Redis.from_url(f"unix://{socket.absolute()}", socket_timeout=5)
        with suppress(RedisError):
            return valkey, list(_valkey(valkey))
        return None, [Diagnosis("ok", "Valkey", "None is named, so `ci-bot serve` runs its own.")]
    try:
        valkey = connection.connect(settings, timeout=5)
        return valkey, list(_valkey(valkey))
    except RedisError as error:
        reason, remedy = connection.trouble(error)
        return None, [Diagnosis("problem", "Valkey", f"{reason} ({error})", remedy)]
    except CiBotError as error:
        return None, [Diagnosis("problem", "Valkey", str(error), "Correct CI_BOT_REDIS_URL.")]


def _valkey(valkey: Redis) -> Iterator[Diagnosis]:
    Tasks(valkey).rehearse()
    yield Diagnosis("ok", "Valkey", "It answers, and takes jobs.")
    with suppress(ResponseError):  # a managed one may not tell
        info = valkey.info()
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            ill = "It evicts keys when it is full, and would lose jobs."
            yield Diagnosis("problem", "Valkey", ill, "Set `maxmemory-policy noeviction`.")
        if not info.get("aof_enabled"):
            ill = "A restart can lose queued jobs, overrides and acceptances."
            yield Diagnosis("warning", "Valkey", ill, "Set `appendonly yes`.")
    workers = Worker.count(queue=Tasks(valkey).queues[0])
    well = f"{count(workers, 'worker')} at work."
    remedy = "Start `ci-bot worker` or `ci-bot serve`."
    yield judged(workers, "workers", well, "None is running.", remedy, "warning")


def _git() -> Diagnosis:
    remedy = "Install git 2.38 or later."
    try:
        said = Git(Path("/")).run("version")
    except CiBotError as error:
        return Diagnosis("problem", "git", str(error), remedy)
    version = tuple(map(int, re.findall(r"\d+", said)[:2]))
    return judged(version >= _OLDEST_GIT, "git", said, f"{said} is too old.", remedy)


def _program(program: Program) -> Diagnosis:
    remedy = f"Set {program.setting} to a working binary, or unset it to have one installed."
    try:
        path = program.path()
        if program in (KUSTOMIZE, HELM):
            with tempfile.TemporaryDirectory(prefix="ci-bot-doctor-") as folder:
                if not (outcome := run_confined(path, ["version"], Path(folder))).ok:
                    raise CiBotError(f"{path} does not run. {outcome.stderr[:_LONGEST_QUOTE]}")
    except (CiBotError, OSError) as error:
        return Diagnosis("problem", program.name, str(error), remedy)
    return Diagnosis("ok", program.name, str(path))


def _folder(subject: str, folder: Path, setting: str) -> Diagnosis:
    remedy = f"Make room, or point {setting} at a folder that this user can write to."
    try:
        tempfile.TemporaryFile(dir=private_folder(folder)).close()
        free = shutil.disk_usage(folder).free
    except (CiBotError, OSError):
        return Diagnosis("problem", subject, f"{folder} cannot be written to.", remedy)
    said = f"{folder} has {free / _LEAST_FREE:.1f} GiB free."
    return judged(free >= _LEAST_FREE, subject, said, said, remedy, "warning")


def in_use(settings: Settings) -> list[str]:
    return [name for name, forge in settings.forges.items() if forge.can_log_in]


def _credentials(settings: Settings) -> Iterator[Diagnosis]:
    if lines := advice(settings):
        yield Diagnosis("problem", "settings", "A forge's settings are missing.", "\n".join(lines))
    for name in in_use(settings):
        try:
            forge, own = connect(settings, name, NO_REPOSITORY), settings.forge(name)
            yield Diagnosis("ok", name, f"Logged in to {own.url} as {forge.me.name}.")
            if own.poll_seconds:
                listed = forge.repositories() if own.has_patterns else {}
                found = own.named | {each.lower() for each in listed if own.allows(each)}
                yield judged(
                    found,
                    name,
                    f"Of {len(found)} in reach, the repositories with Flux are polled every "
                    f"{own.poll_seconds} s.",
                    "There is no repository to poll.",
                    f"Give the bot write access to one in {forge_setting(name, 'repositories')}.",
                )
        except ForgeError as error:
            yield Diagnosis("problem", name, str(error), _remedy(settings, name, error))


def _repository(
    settings: Settings, name: str, path: str, branch: str, valkey: Redis | None
) -> Iterator[Diagnosis]:
    own = settings.forge(name)
    if not own.allows(path):
        ill = "It is not on the allow-list, so the bot ignores it."
        yield Diagnosis("problem", path, ill, f"Add it to {forge_setting(name, 'repositories')}.")
    if fleet := own.fleet_of(path):
        yield _readable(settings, name, *fleet)[0]
    diagnosis, branch = _readable(settings, name, path, branch)
    yield diagnosis
    if diagnosis.level == "ok":
        was_heard = valkey is not None and path.lower() in Tasks(valkey).repositories(name)
        try:
            audit = Audit(settings.through(name), name, path, branch, was_heard)
            yield from FORGES[own.kind].examine(audit)
        except ForgeError as error:
            yield Diagnosis("problem", path, str(error), _remedy(settings, name, error))


def _readable(settings: Settings, name: str, path: str, branch: str) -> tuple[Diagnosis, str]:
    forge = connect(settings, name, path)
    try:
        default = forge.home().default_branch
        Mirror(forge.remote).probe(branch := branch or default)
    except ForgeError as error:
        return Diagnosis("problem", path, str(error), _remedy(settings, name, error)), branch
    except MirrorFetchFailed as error:
        remedy = "Check that the branch exists, and that the token may read the code over HTTP."
        return Diagnosis("problem", path, str(error), remedy), branch
    return Diagnosis("ok", path, f"The bot can fetch {branch}."), branch


def _remedy(settings: Settings, name: str, error: ForgeError) -> str:
    own, section = settings.forge(name), ".".join(section_of(name))
    page = f"docs/{own.kind}.md"
    if own.is_app and (error.status == 401 or "private_key" in str(error)):
        return f"Check {section}.app_id and {section}.private_key, and this machine's clock."
    if error.status == 401:
        return f"Create a new token ({page}), and set {forge_variable(name, 'token')}."
    if error.status in (403, 404):
        access = "install the App there" if own.is_app else "give the bot and its token access"
        return f"Check the spelling and {section}.url, and {access} ({page})."
    return f"Check {section}.url and the network. For a private CA, set {section}.ca_file."
