"""An object, and what it comes from: a Kustomization, a chart and its values, a variable."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ci_bot.core import markers
from ci_bot.core.findings import Location, Side
from ci_bot.core.objects import FieldPath, Json, ObjectId, map_at, text_at
from ci_bot.core.structs import entity, struct
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_json
from ci_bot.engine.builds.documents import Document, document
from ci_bot.flux import metadata
from ci_bot.flux.helm import release as helm_release
from ci_bot.flux.helm.chart import Chart
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.kustomization_file import BUILD_FIELDS
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.secret_masking import with_secrets_masked, without_sops
from ci_bot.flux.secrets import secret_values
from ci_bot.flux.sources import source_named
from ci_bot.flux.substitution import Resolved, Use


@entity
class Kustomization:
    # As the cluster holds it: after its parent's substitution and any webhook.
    data: Json
    side: Side
    # The rendered object that defines it. A root that git does not define has only a place.
    manifest: "Manifest | None" = None
    declared_at: Location | None = None
    parent: "Kustomization | None" = None
    # Nothing in git applies it. It is taken to have been applied by hand.
    is_inferred: bool = False

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(
            self.data, self.manifest.id.destination if self.parent and self.manifest else ""
        )

    @cached_property
    def key(self) -> str:
        return self.id.key

    @cached_property
    def spec_text(self) -> str:
        """To look for a word in."""
        return repr(self.spec)

    @cached_property
    def destination(self) -> str:
        """Where its objects go."""
        own = self.manifest
        return _destination(self.id, own.masked if own and own.secrets else self.data)

    @property
    def label(self) -> str:
        """The key, fit to be shown."""
        if not self.manifest:
            return self.key
        return self.manifest.label.partition("/")[2] + self.key.removeprefix(self.id.qualified_name)

    @cached_property
    def spec(self) -> Json:
        return map_at(self.data, "spec")

    @cached_property
    def source(self) -> ObjectId:
        reference = map_at(self.spec, "sourceRef")
        return source_named(self.id, reference)

    @cached_property
    def secrets_in_build(self) -> frozenset[str]:
        """Secret values that a parent substituted into the fields that shape this build."""
        if not self.manifest or not self.manifest.secrets:
            return frozenset()
        real, masked = map_at(self.manifest.data, "spec"), map_at(self.manifest.masked, "spec")
        reached = any(
            real.get(name) != masked.get(name) for name in (*BUILD_FIELDS, "commonMetadata")
        )
        return self.manifest.secrets if reached else frozenset()


@entity
class FromChart:
    release: "ReleaseInputs"
    template: str
    from_crds_folder: bool
    # Its template names no namespace, so it gets the release's.
    is_bare: bool = False


@entity
class FromSet:
    resource_set: "Manifest"
    field: FieldPath  # its template


@entity
class FromSnapshot:
    """It is in the cluster, and no Kustomization applies it. The root stands in as its owner."""

    at: Location


@entity
class Manifest:
    owner: Kustomization
    plan: Plan
    # As kustomize printed it, and after substitution.
    built: Document
    document: Document
    uses: tuple[Use, ...] = ()
    # The text with a mask for each substituted Secret value, where there is one.
    masked_text: str | None = None
    # Secret values that may have come in some other way, and are found by their text.
    hidden: frozenset[str] = field(default=frozenset())
    # The HelmRelease whose chart made it.
    release: "Manifest | None" = None
    # What made it, if kustomize did not.
    made: FromChart | FromSet | FromSnapshot | None = None
    # What git now says, where Flux leaves some or all of the cluster's object as it is.
    in_git: "Manifest | None" = None

    @cached_property
    def id(self) -> ObjectId:
        return self.document.id.on(
            self.release.sends_to if self.release else self.owner.destination
        )

    @cached_property
    def sends_to(self) -> str:
        """For a HelmRelease, the destination of its chart's objects."""
        return _destination(self.id, self.masked)

    @property
    def label(self) -> str:
        """The id as Kind/namespace/name, fit to be shown."""
        return markers.for_people(str(ObjectId.of(self.masked) if self.secrets else self.id))

    @property
    def inputs(self) -> "ReleaseInputs | None":
        """The chart and the values that made it."""
        return self.made.release if isinstance(self.made, FromChart) else None

    @property
    def applier(self) -> ObjectId:
        """The HelmRelease or Kustomization."""
        return self.release.id if self.release else self.owner.id

    @property
    def resource_set(self) -> "Manifest | None":
        return self.made.resource_set if isinstance(self.made, FromSet) else None

    @property
    def is_applied(self) -> bool:
        """Not one that Flux ignores, nor a chart's hook for a test, a rollback or an uninstall."""
        if not self.release:
            return not metadata.is_ignored(self.data)
        events = text_at(self.data, "metadata", "annotations", "helm.sh/hook")
        return not events or "install" in events or "upgrade" in events

    @property
    def is_in_doubt(self) -> bool:
        """A chart made it without some of its values, so the real one may differ."""
        return bool(self.inputs and self.inputs.values.absent)

    @property
    def is_from_crds_folder(self) -> bool:
        return isinstance(self.made, FromChart) and self.made.from_crds_folder

    @property
    def outlives_its_release(self) -> bool:
        is_spared = helm_release.is_kept(self.data) or helm_release.is_hook(self.data)
        return self.is_from_crds_folder or is_spared

    @property
    def snapshot_at(self) -> Location | None:
        return self.made.at if isinstance(self.made, FromSnapshot) else None

    @property
    def copied_from(self) -> str:
        """The namespace/name of the object from which the operator takes its data."""
        note = ("metadata", "annotations", f"{RESOURCE_SET[0]}/copyFrom")
        return text_at(self.data, *note) if self.resource_set else ""

    @property
    def switch_group(self) -> str:
        """The prefix of the `force` and `prune` annotations that its controller heeds."""
        return RESOURCE_SET[0] if self.resource_set else metadata.GROUP

    @property
    def data(self) -> Json:
        """After substitution, before Flux adds metadata. Shared: do not change it."""
        return self.document.data

    @cached_property
    def secrets(self) -> frozenset[str]:
        """The Secret values that went into it, for scrubbing whatever is said about it."""
        return self.hidden.union(use.result for use in self.uses if use.secret and use.result)

    @cached_property
    def masked(self) -> Json:
        """`data` with masks for values that came from Secrets. A Secret's own are still in it."""
        data, hidden = self.data, self.hidden
        if self.masked_text is not None:
            try:
                data = document(self.masked_text, True).data
            except YamlError:
                hidden = self.secrets
        masked: Json = markers.hide(data, hidden) if hidden else data
        return masked

    @cached_property
    def shown(self) -> Json:
        """With a mask for each Secret value. Masks of equal values are equal."""
        data = self.with_common_metadata(self.masked)
        if inherited := self.owner.secrets_in_build:
            data = data | {"metadata": markers.hide(data["metadata"], inherited)}
        return with_secrets_masked(without_sops(data))

    @property
    def holds_secrets(self) -> bool:
        return bool(self.secrets or (self.id.kind == "Secret" and secret_values(self.data)))

    @property
    def labelled(self) -> Json:
        """`data`, with its Kustomization's `commonMetadata`."""
        return self.with_common_metadata(self.data)

    def is_applied_like(self, other: "Manifest") -> bool:
        first, second = without_sops(self.labelled), without_sops(other.labelled)
        # Comparing is quicker than printing, but takes `true` for 1.
        return first == second and as_json(first) == as_json(second)

    def at(self, *path: str | int) -> "Field":
        return Field(self, path)

    def guesses(self, value: object) -> bool:
        """Whether a value may be a default that a variable outside git overrides."""
        assumed = (use for use in self.uses if use.resolved is Resolved.ASSUMED_DEFAULT)
        return any(use.result.lower() in str(value).lower() for use in assumed)

    def applied(self) -> Json:
        """As it is sent to the cluster, apart from decryption and the clean-up."""
        # For a chart's object, `built` has a random value where `data` has a marker.
        data = self.built.data if self.release else self.data
        return self.with_common_metadata(self.with_owner(data))

    def with_owner(self, data: Json) -> Json:
        if self.snapshot_at:
            return data
        if self.release:
            return metadata.with_metadata(data, helm_release.owner_labels(self.release.data), {})
        if isinstance(self.made, FromSet):
            maker, prefix = self.made.resource_set.id, f"resourceset.{RESOURCE_SET[0]}"
            labels = {f"{prefix}/name": maker.name, f"{prefix}/namespace": maker.namespace}
            return metadata.with_metadata(data, labels, {})
        owner = self.owner.id
        labels = {metadata.OWNER_NAME: owner.name, metadata.OWNER_NAMESPACE: owner.namespace}
        return metadata.with_metadata(data, labels, {})

    def with_common_metadata(self, data: Json) -> Json:
        common = {} if self.made else map_at(self.owner.spec, "commonMetadata")
        return metadata.with_metadata(data, map_at(common, "labels"), map_at(common, "annotations"))


class Field(NamedTuple):
    manifest: Manifest
    path: FieldPath


class Fault:
    """Why something gives no output."""


@struct
class Variable:
    name: str
    value: str  # a marker, if it cannot be known
    secret: bool
    # The object and field that set it. No object: a root outside git, or .ci-bot.yaml.
    holder: Manifest | None
    field: FieldPath = ()


@struct
class ChartRequest:
    """Which chart is wanted: a HelmChart's spec, or a source that is a chart itself."""

    holder: Manifest
    field: FieldPath
    source: ObjectId

    @property
    def spec(self) -> Json:
        return map_at(self.holder.data, *self.field)

    @property
    def is_whole_source(self) -> bool:
        return self.field == ("spec", "chartRef") or self.inline is not None

    @property
    def goes_by_version(self) -> bool:
        """source-controller packages it only for a new version, or a new spec."""
        is_in_files = self.source.kind in ("GitRepository", "Bucket")
        return is_in_files and self.spec.get("reconcileStrategy") != "Revision"

    @cached_property
    def inline(self) -> Manifest | None:
        """The source that helm-controller makes, where a HelmRelease declares it."""
        holder, own = self.holder, self.source
        if self.field[1:2] != ("chart",) or not helm_release.has_inline_source(holder.data):
            return None
        names = {"name": own.name, "namespace": own.namespace}
        data = {"apiVersion": f"{own.group}/v1", "kind": own.kind, "metadata": names}
        document = Document.of(data | {"spec": self.spec})
        return replace(holder, document=document, masked_text=None, hidden=holder.secrets)


@struct
class LoadedChart:
    chart: Chart
    # As Chart.yaml has it, without Flux's suffix.
    version: str
    # The files and folders of this repository that went into it.
    inputs: tuple[str, ...] = ()


class ValuesLayer(NamedTuple):
    """Some of the values, and the field that holds them."""

    data: Json
    holder: Manifest
    field: FieldPath
    # The field's text is one value, which lands at this path.
    target: FieldPath = ()


class AbsentValues(NamedTuple):
    """An entry of `valuesFrom` whose content git does not show."""

    position: int
    source: ObjectId
    optional: bool
    encrypted: bool


@dataclass
class Values:
    data: Json = field(default_factory=dict)
    # Later ones win.
    layers: list[ValuesLayer] = field(default_factory=list)
    absent: list[AbsentValues] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    # Variables whose value is a marker or an assumed default.
    unknown_names: list[str] = field(default_factory=list)
    # The lines of the cluster's snapshot that they rest on.
    snapshot_facts: list[Location] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def is_certain(self) -> bool:
        return not self.absent and not self.unknown_names


@dataclass(eq=False)
class ReleaseInputs:
    manifest: Manifest  # the HelmRelease
    values: Values
    request: ChartRequest | None = None
    loaded: LoadedChart | None = None

    @property
    def chart(self) -> Chart:
        """Of one that is loaded."""
        assert self.loaded
        return self.loaded.chart

    @property
    def chart_files(self) -> object:
        """Equal for the same chart."""
        return self.loaded and self.loaded.chart.tree.files

    @property
    def given(self) -> object:
        """helm-controller leaves a release alone whose chart, values and post-renderers stay."""
        spec = map_at(self.manifest.data, "spec")
        steps = [spec.get(key) for key in ("postRenderers", "commonMetadata", "postRenderStrategy")]
        return self.values.data, self.chart_files or (self.request and self.request.spec), steps

    def template_text(self, template: str) -> str:
        file = self.loaded and self.chart.file_of(template)
        return self.chart.tree.text(file) if file else ""

    def template_at(self, template: str, line: int = 1) -> Location | None:
        origin = self.loaded and self.chart.origins.get(self.chart.file_of(template) or "/")
        return Location(origin, max(line, 1), self.manifest.owner.side) if origin else None


def _destination(applier: ObjectId, data: Json) -> str:
    """A cluster is known by its kubeconfig, which is read from the applier's own namespace."""
    config = map_at(data, "spec", "kubeConfig")
    name = text_at(config, "secretRef", "name") or text_at(config, "configMapRef", "name")
    if not name:
        return applier.destination
    # Without a key, Flux reads these two.
    if (key := text_at(config, "secretRef", "key")) not in ("", "value", "value.yaml"):
        name += f"[{key}]"
    return markers.for_people(applier._replace(name=name).key)


def named(thing: Manifest | ObjectId) -> str:
    return code(spaced(thing))


def spaced(thing: Manifest | ObjectId) -> str:
    """Kind namespace/name"""
    return (thing.label if isinstance(thing, Manifest) else str(thing)).replace("/", " ", 1)
