"""Runs a chart and its post-renderers, and finds what is random or secret in the result."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial

from ci_bot.core import markers
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import YamlError
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.builds.documents import Document, document
from ci_bot.engine.charts.post_rendering import Rendered, post_rendered
from ci_bot.engine.objects.faults import OutputFailed, TemplateFailed
from ci_bot.engine.objects.manifest import Fault
from ci_bot.flux.helm import release
from ci_bot.flux.helm.masking import (
    RANDOM,
    forms_of,
    marked_object,
    marked_text,
    may_hold_a_secret,
    second_run,
    with_stand_ins,
    without_quotations,
)
from ci_bot.flux.helm.template import (
    HelmFailure,
    TemplateJob,
    TemplateOutput,
    template,
    without_schema,
)
from ci_bot.flux.secrets import as_value

_SPARE_HOOKS = (
    "From Flux 2.9, hooks pass through kustomize with the other objects. To keep them out, set "
    "`spec.postRenderStrategy: nohooks`."
)


@struct
class ChartObject:
    template: str
    from_crds_folder: bool
    # As helm gave it this time, and with a marker for whatever is random.
    real: Document
    stable: Document
    # With a mask for whatever a Secret's value went into, where that is anything.
    masked: Json | None = None
    hidden: frozenset[str] = frozenset()
    post_rendered: bool = False

    @property
    def is_tracked(self) -> bool:
        """Whether it is in the release's manifest, by which Helm updates and deletes."""
        return not self.from_crds_folder and not release.is_hook(self.real.data)


@struct
class ChartRun:
    context: BuildContext
    job: TemplateJob
    post_renderers: list[Json]
    secrets: frozenset[str]
    # A value of `postRenderStrategy`.
    strategy: str
    # Whether other kinds in crds/ are left out.
    only_crds: bool

    def objects(self) -> list[ChartObject] | Fault:
        made = self._stable(self.job)
        if not self.secrets:
            return made
        # What changes when only the Secret's values change is made from them, in whatever way.
        values = with_stand_ins(self.job.values, self.secrets)
        other = self._stable(replace(self.job, values=values, schema=False))
        if isinstance(made, Fault):
            return self._without_secrets(made, other)
        twins = _by_place([] if isinstance(other, Fault) else other)
        return [self._masked(each, twins.get(place)) for place, each in _by_place(made).items()]

    @cached_property
    def _forms(self) -> frozenset[str]:
        return forms_of(self.secrets)

    def _stable(self, job: TemplateJob) -> list[ChartObject] | Fault:
        first, again = self._start(job), second_run(job)
        other = self._start(without_schema(again)) if again else None
        made = self._read(first.result())
        if isinstance(made, Fault) or other is None:
            return made
        second = self._read(other.result())
        twins = _by_place([] if isinstance(second, Fault) else second)
        return [_without_randomness(each, twins.get(p)) for p, each in _by_place(made).items()]

    def _start(self, job: TemplateJob) -> Future[list[TemplateOutput] | HelmFailure]:
        return self.context.builder.in_turn(partial(template, job, self.context.shortcuts))

    def _read(self, documents: list[TemplateOutput] | HelmFailure) -> list[ChartObject] | Fault:
        if isinstance(documents, HelmFailure):
            return TemplateFailed(documents)
        made = []
        for each in documents:
            try:
                objects = _objects_in(document(each.text, True))
            except YamlError as error:
                return OutputFailed(each.template, f"is not valid YAML: {error.problem}")
            made += [ChartObject(each.template, each.from_crds_folder, one, one) for one in objects]
        made = [each for each in made if not self._is_left_out(each)]
        return _nameless(made, self._stream_of) or self._post_rendered(made)

    def _is_left_out(self, made: ChartObject) -> bool:
        return self.only_crds and made.from_crds_folder and made.real.id.group_kind != CRD

    def _stream_of(self, made: ChartObject) -> str:
        """Those of one stream are post-rendered together, and those of none not at all."""
        if made.from_crds_folder:
            return ""
        if not release.is_hook(made.real.data):
            return "objects"
        return {"combined": "objects", "separate": "hooks"}.get(self.strategy, "")

    def _post_rendered(self, made: list[ChartObject]) -> list[ChartObject] | Fault:
        results = [each for each in made if each.from_crds_folder]
        for name in ("objects", "hooks"):
            stream = [each for each in made if self._stream_of(each) == name]
            raw = [Rendered(each.template, each.real) for each in stream]
            passed = _repeated(stream) or post_rendered(self.context, raw, self.post_renderers)
            if isinstance(passed, Fault):
                return passed
            results += [
                ChartObject(each.template, False, each.document, each.document, post_rendered=True)
                for each in passed
            ]
        results += [each for each in made if not (each.from_crds_folder or self._stream_of(each))]
        # Flux runs a test only after the release, and only if it is asked to.
        return [each for each in results if not release.is_test(each.real.data)]

    def _masked(self, made: ChartObject, twin: ChartObject | None) -> ChartObject:
        if twin is None:
            return replace(made, hidden=self._forms)
        pieces = set(self._forms)

        def mask(piece: object) -> str:
            pieces.update(forms_of([as_value(piece)]))
            return markers.mask(piece)

        same = made.stable.text == twin.stable.text
        masked = None if same else marked_object(made.stable.data, twin.stable.data, mask)
        # What the other run has too did not come from the Secret, and masking it would tell.
        hidden = frozenset(each for each in pieces if each not in twin.stable.text)
        return replace(made, masked=masked, hidden=hidden)

    def _without_secrets(self, fault: Fault, other: list[ChartObject] | Fault) -> Fault:
        if isinstance(fault, OutputFailed):
            return replace(fault, problem=markers.mask_all(fault.problem, self._forms))
        assert isinstance(fault, TemplateFailed)
        problem = fault.failure.problem
        if isinstance(other, TemplateFailed) and other.failure.places == fault.failure.places:
            problem = marked_text(problem, other.failure.problem, markers.mask)
        elif not fault.failure.violations:
            problem = without_quotations(problem)
        violations = tuple(
            replace(each, problem=without_quotations(each.problem))
            if may_hold_a_secret(self.job.values, each.path, self.secrets)
            else each
            for each in fault.failure.violations
        )
        problem = markers.mask_all(problem, self._forms)
        return TemplateFailed(replace(fault.failure, problem=problem, violations=violations))


def _objects_in(printed: Document) -> list[Document]:
    data = printed.data
    if text_at(data, "kind").endswith("List") and "items" in data:
        return [Document.of(map_at(each)) for each in list_at(data, "items") if each]
    return [printed] if data else []


def _nameless(
    made: list[ChartObject], is_post_rendered: Callable[[ChartObject], object]
) -> OutputFailed | None:
    for each in made:
        data, identity = each.real.data, each.real.id
        if release.is_test(data) and not is_post_rendered(each):
            continue
        # kustomize does not know `generateName`.
        generated = not is_post_rendered(each) and text_at(data, "metadata", "generateName")
        fields = {"apiVersion": data.get("apiVersion"), "kind": identity.kind}
        # To kustomize, `no` is a string.
        is_a_word = is_post_rendered(each) and isinstance(value_at(data, "metadata", "name"), bool)
        fields["metadata.name"] = identity.name or generated or is_a_word
        if lacking := next((name for name, value in fields.items() if not value), None):
            hint = _SPARE_HOOKS if release.is_hook(data) and is_post_rendered(each) else ""
            return OutputFailed(each.template, f"holds an object without `{lacking}`", hint=hint)
    return None


def _repeated(stream: list[ChartObject]) -> OutputFailed | None:
    seen: dict[ObjectId, ChartObject] = {}
    for each in stream:
        if (first := seen.setdefault(each.real.id, each)) is not each:
            has_a_hook = any(release.is_hook(one.real.data) for one in (first, each))
            problem = f"repeats a {each.real.id.kind} of the same name"
            return OutputFailed(each.template, problem, hint=_SPARE_HOOKS if has_a_hook else "")
    return None


def _by_place(made: Iterable[ChartObject]) -> dict[tuple[str, str, int], ChartObject]:
    """Not by name, which may be random or secret itself."""
    counts: Counter[tuple[str, str]] = Counter()
    places = {}
    for each in made:
        key = each.template, each.real.id.kind
        counts[key] += 1
        places[*key, counts[key]] = each
    return places


def _without_randomness(made: ChartObject, twin: ChartObject | None) -> ChartObject:
    if twin is None or twin.real.text == made.real.text:
        return made
    stable = marked_object(made.real.data, twin.real.data, lambda _: RANDOM)
    return replace(made, stable=Document.of(stable))
