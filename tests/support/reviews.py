"""Reviews of small fleets, in this process and without git."""

from dataclasses import replace

from ci_bot.core.findings import Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.git.tree import Tree
from ci_bot.core.report import Revisions
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.review.pipeline import Options, review
from tests.support.repos import bootstrap, flux_kustomization

QUICK = Options(offline=True)


def fleet(*clusters, **spec):
    """Bootstrapped clusters, each with the Kustomization `apps` on the folder apps/."""
    clusters = clusters or ("prod",)
    apps = flux_kustomization("apps", spec.pop("path", "./apps"), **spec)
    return bootstrap(*clusters) | {f"clusters/{name}/apps.yaml": apps for name in clusters}


def comparison(base, change, branch="main"):
    """`change` holds the files that differ; None deletes one."""
    before = Tree.of(base)
    files = {path: text for path, text in (base | change).items() if text is not None}
    after = Tree.of(files, before.blobs)
    return Comparison(before, after, after, Revisions("a" * 40, "b" * 40, branch))


def reviewed(base, change, **options):
    return review(comparison(base, change), replace(QUICK, **options))


def loud(report):
    """The new errors and warnings."""
    return [each for each in report.findings if each.new and each.severity is not Severity.NOTICE]


def only(report, rule):
    """The one new error or warning, which must be of this rule."""
    assert [each.rule for each in loud(report)] == [rule], report.findings
    return loud(report)[0]


def changes(report):
    return {f"{n} {each.action} {each.object}" for each in report.changes for n in each.clusters}


def line_of(text, needle):
    return text[: text.index(needle)].count("\n") + 1


def rendered(files):
    """For each cluster, the rendering of each Kustomization."""
    with QUICK.context() as context:
        clusters = clusters_of(Tree.of(files), context)
        return {c.name: {r.kustomization.key: r for r in c.render_all()} for c in clusters}


def objects(files, cluster="prod"):
    renderings = rendered(files)[cluster].values()
    assert [each.faults for each in renderings if each.faults] == []
    return {m.label: m.applied() for each in renderings for m in each.manifests.values()}
