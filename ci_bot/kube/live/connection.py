"""Requests to a real cluster. All pass through `Connection.request`, which cannot write."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self
from urllib.parse import quote, urlencode

import urllib3
from kubernetes import config
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject

from ci_bot.core.config.live import IN_CLUSTER, Kubeconfig
from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import Json, list_at, text_at, value_at
from ci_bot.kube.apiserver.client import Answer, encoded

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 35  # a webhook may take 30
_PAGE = 200
_JSON = "application/json"
_NAMES_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"


class Unreachable(CiBotError):
    """No answer. The message follows the cluster's name, and holds no address or credential."""


class NotRead(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP status {status}")
        self.status = status


class Resource(NamedTuple):
    name: str
    namespaced: bool


class Connection:
    def __init__(self, kubeconfig: Kubeconfig) -> None:
        # The client writes a kubeconfig's keys into files, and removes them only at a clean exit.
        self._folder = tempfile.TemporaryDirectory(prefix="ci-bot-kubeconfig-")
        self._resources: dict[str, dict[str, Resource]] = {}
        try:
            self._settings = _loaded(kubeconfig, self._folder.name)
            self._pool = _pool_for(self._settings)
        except BaseException:
            self._folder.cleanup()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.clear()
        self._folder.cleanup()

    def request(
        self,
        method: str,
        steps: Sequence[str],
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Answer:
        """Whatever is not a GET is a dry run. Steps are quoted, so no name can cut that off."""
        if any(step in ("", ".", "..") or "/" in step for step in steps):
            raise ValueError("A step of the path would lead elsewhere.")
        parameters = {**(query or {}), **({} if method == "GET" else {"dryRun": "All"})}
        path = "/".join(quote(step, safe="") for step in steps)
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": "ci-bot"}
        if login := self._settings.auth_settings().get("BearerToken"):
            headers["Authorization"] = str(login["value"]).strip()
        try:
            response = self._pool.request(
                method,
                f"{self._settings.host}/{path}?{urlencode(parameters)}",
                body=None if body is None else encoded(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=_ANSWER_SECONDS),
                # A redirect would be a request that was not made here.
                redirect=False,
                retries=False,
            )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise Unreachable(_why_silent(error)) from None
        answer = Answer(response.status, response.data)
        # If an exec plugin fails, the client goes on without credentials.
        is_anonymous = answer.status == 403 and b'User \\"system:anonymous\\"' in answer.content
        if answer.status == 401 or is_anonymous:
            raise Unreachable("does not accept the kubeconfig's credentials")
        return answer

    def get(self, *steps: str, query: Mapping[str, str] | None = None, accept: str = _JSON) -> Json:
        answer = self.request("GET", steps, query, accept=accept)
        if not answer.ok:
            raise NotRead(answer.status)
        if not (body := answer.body):
            raise Unreachable("does not answer as a Kubernetes API server does")
        return body

    def resources(self, api_version: str) -> dict[str, Resource]:
        """By kind. Empty if the version is not served. Raises `NotRead`."""
        if api_version not in self._resources:
            is_valid = re.fullmatch(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9-]+", api_version)
            try:
                listed = self.get(*api_steps(api_version)) if is_valid else {}
            except NotRead as failure:
                if failure.status != 404:
                    raise
                listed = {}
            self._resources[api_version] = {
                text_at(each, "kind"): Resource(
                    text_at(each, "name"), value_at(each, "namespaced") is True
                )
                for each in list_at(listed, "resources")
                if "/" not in text_at(each, "name")
            }
        return self._resources[api_version]

    def items(
        self, api_version: str, resource: str, *, names_only: bool = False, **query: str
    ) -> Iterator[Json]:
        """In all namespaces. Raises `NotRead`."""
        query |= {"limit": str(_PAGE)}
        accept = _NAMES_ONLY if names_only else _JSON
        while True:
            page = self.get(*api_steps(api_version), resource, query=query, accept=accept)
            yield from list_at(page, "items")
            if not (more := text_at(page, "metadata", "continue")):
                return
            query["continue"] = more


def api_steps(api_version: str) -> list[str]:
    return ["apis", *api_version.split("/")] if "/" in api_version else ["api", api_version]


def _loaded(kubeconfig: Kubeconfig, folder: str) -> Configuration:
    settings = Configuration()
    files = map(os.path.expanduser, kubeconfig.file.split(os.pathsep))
    if kubeconfig.file != IN_CLUSTER and not any(map(os.path.isfile, files)):
        raise Unreachable("has a kubeconfig that is not a file")
    try:
        if kubeconfig.file == IN_CLUSTER:
            config.load_incluster_config(settings)
        else:
            context = kubeconfig.context or None
            config.load_kube_config(kubeconfig.file, context, settings, False, folder)
    except Exception as error:  # the client's own messages quote the file, credentials and all
        raise Unreachable(_why_unusable(kubeconfig, error)) from None
    # Without a server, the client would try localhost.
    if not re.match("https?://.", settings.host) or settings.host == Configuration().host:
        raise Unreachable("has a kubeconfig that names no server")
    return settings


def _pool_for(settings: Configuration) -> urllib3.PoolManager:
    try:
        pool: urllib3.PoolManager = RESTClientObject(settings).pool_manager
    except (ImportError, urllib3.exceptions.HTTPError, ValueError):
        raise Unreachable("is behind a proxy that is not a valid http or https URL") from None
    return pool


def _why_unusable(kubeconfig: Kubeconfig, error: Exception) -> str:
    if kubeconfig.file == IN_CLUSTER:
        return f"is set to {IN_CLUSTER}, but this is no pod with a service account's token"
    if kubeconfig.context and f"name {kubeconfig.context} in" in str(error):
        return f"has a kubeconfig without the context {json.dumps(kubeconfig.context)}"
    if "key current-context" in str(error) or "name  in" in str(error):
        return "has a kubeconfig without a current context"
    return "has a kubeconfig that is not valid, or that names a file which cannot be read"


def _why_silent(error: Exception) -> str:
    errors = urllib3.exceptions
    if isinstance(error, errors.SSLError):
        return "fails the TLS handshake, or has another CA than the kubeconfig names"
    if isinstance(error, errors.NewConnectionError | errors.ProxyError):
        return "takes no connection"
    if isinstance(error, errors.TimeoutError):
        return "does not answer in time"
    return "gives no answer"
