"""Has the real `kyverno` program judge objects."""

import json
import re
from typing import NamedTuple

from ci_bot.core.folders import scratch_folder
from ci_bot.core.objects import Json, ObjectId, list_at, text_at
from ci_bot.core.tools.programs import KYVERNO
from ci_bot.core.tools.runner import run_confined

_REPORT_START = '{"kind":"ClusterReport"'
_ARGUMENTS = (
    *("apply", "policies.yaml", "--resource=objects.yaml", "--values-file=values.yaml"),
    *("--policy-report", "--output-format=json", "--audit-warn"),
)


class KyvernoTrial(NamedTuple):
    policies: list[Json]
    exceptions: list[Json]
    objects: list[Json]
    # The labels of each namespace.
    namespaces: dict[str, Json]
    operation: str


class RuleResult(NamedTuple):
    # With its namespace, if it has one.
    policy: str
    rule: str
    object: ObjectId
    # pass, skip, fail, error, or warn for a failure that is only audited.
    result: str
    message: str


class KyvernoReport(NamedTuple):
    results: list[RuleResult]
    # The names of the policies that it would not run.
    skipped: set[str]


def run_kyverno(trial: KyvernoTrial) -> KyvernoReport | None:
    """None if it gives no report. Raises `ProgramUnavailable` and `ToolStopped`."""
    values = {
        "apiVersion": "cli.kyverno.io/v1alpha1",
        "kind": "Values",
        "metadata": {"name": "values"},
        "globalValues": {"request.operation": trial.operation},
        "namespaceSelector": [{"name": n, "labels": each} for n, each in trial.namespaces.items()],
    }
    files = {
        "policies.yaml": trial.policies,
        "exceptions.yaml": trial.exceptions,
        "objects.yaml": trial.objects,
        "values.yaml": [values],
    }
    with scratch_folder("kyverno") as folder:
        for name, documents in files.items():
            texts = (json.dumps(each, ensure_ascii=False) for each in documents)
            (folder / name).write_text("\n---\n".join(texts), "utf-8", errors="replace")
        exceptions = ["--exception=exceptions.yaml"] if trial.exceptions else []
        output = run_confined(KYVERNO.path(), [*_ARGUMENTS, *exceptions], folder)
    # Mutated objects are printed first, with no line break after the last.
    before, start, rest = output.stdout.rpartition(_REPORT_START)
    if not start and not output.ok:
        return None
    report = json.JSONDecoder().raw_decode(start + rest)[0] if start else {}
    results = [
        RuleResult(
            text_at(each, "policy"),
            text_at(each, "rule"),
            ObjectId.of(resource | {"metadata": resource}),
            text_at(each, "result"),
            text_at(each, "message"),
        )
        for each in list_at(report, "results")
        for resource in list_at(each, "resources")
    ]
    return KyvernoReport(results, set(re.findall(r"^\d+\. (\S+)$", before or rest, re.M)))
