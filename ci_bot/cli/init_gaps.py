"""The part of a starter .ci-bot.yaml that says what reviews will not be able to check."""

from collections.abc import Iterator
from contextlib import suppress

from ci_bot.core import markers
from ci_bot.core.objects import map_at, text_at
from ci_bot.core.text import printable
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest, spaced
from ci_bot.engine.validation.kinds import Kinds
from ci_bot.flux.fetching.failures import FetchFailed
from ci_bot.flux.fetching.mirrors import rewritten
from ci_bot.flux.fetching.policy import Policy, Url
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.sources import logs_in
from ci_bot.kube.schemas.served import NoSchema

_HOSTS = """
# These hosts need credentials, or what comes from them is not checked. Credentials never go into
# this file. Set `sources.credentials` in app.yaml, or CI_BOT_SOURCES_CREDENTIALS, or log in with
# Docker or Helm.
"""
_WEBHOOKS = """
# These webhooks alter Kustomizations, so variables that git lacks count as unknown. Say what they
# do, and those variables are checked.
"""
_PATCHES = """\
# patches:
#   - patch: |
#       apiVersion: kustomize.toolkit.fluxcd.io/v1
#       kind: Kustomization
#       metadata: {name: any}
#       spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: cluster-config}]}}
"""
_KINDS = """
# No CRD was found for these kinds, so their objects are not validated. It may be in a chart that
# could not be fetched. If not, name a folder of this repository that has it, or its URL.
"""
_CRD_SETTINGS = """\
# crd_folders: [crds]
# crd_urls: [https://example.com/crds.yaml]
"""


def gaps(clusters: list[Inventory], context: BuildContext) -> str:
    hosts, kinds = set[str](), set[str]()
    for view in clusters:
        manifests = [m for each in view.render_all() for m in each.manifests.values()]
        releases = [each for each in manifests if each.id.group_kind == HELM_RELEASE]
        view.releases.start_charts(releases)
        for release in releases:
            view.releases.chart(release)
        hosts.update(_hosts_with_a_login(manifests, context))
        kinds.update(_kinds_without_a_crd(view, manifests))
    hosts |= context.downloader.denied_hosts
    # A name that holds a Secret's value must not be written down.
    secrets = {
        secret
        for view in clusters
        for rendering in view.render_all()
        for manifest in rendering.manifests.values()
        for secret in manifest.secrets
    }
    hosts = {markers.for_people(markers.mask_all(host, secrets)) for host in hosts}
    webhooks = {spaced(each.cluster.mutator) for each in clusters if each.cluster.mutator}
    return (
        _listed(_WEBHOOKS, webhooks, _PATCHES)
        + _listed(_HOSTS, hosts)
        + _listed(_KINDS, kinds, _CRD_SETTINGS)
    )


def _hosts_with_a_login(manifests: list[Manifest], context: BuildContext) -> Iterator[str]:
    """Flux logs in to them, and we cannot. This shows even offline."""
    settings = context.downloader.settings
    policy = Policy(settings)
    for each in manifests:
        spec = map_at(each.masked, "spec")
        if each.id.kind in ("HelmRepository", "OCIRepository") and logs_in(spec):
            with suppress(FetchFailed):
                address = rewritten(text_at(spec, "url"), settings)
                url = Url.parse(address.replace("oci://", "https://", 1))
                if not policy.credential(url):
                    yield url.authority


def _kinds_without_a_crd(view: Inventory, manifests: list[Manifest]) -> Iterator[str]:
    kinds = Kinds(view, ())
    for each in manifests:
        schema = kinds.schema(each)
        if isinstance(schema, NoSchema) and not schema.product:
            yield f"{text_at(each.masked, 'kind')} of {text_at(each.masked, 'apiVersion')}"


def _listed(before: str, names: set[str], after: str = "") -> str:
    lines = (" ".join(printable(markers.for_people(name)).split()) for name in sorted(names))
    return before + "".join(f"# * {line}\n" for line in lines) + after if names else ""
