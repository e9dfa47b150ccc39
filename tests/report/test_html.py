"""The report page, driven in Chromium."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from ci_bot.core.findings import RuleText, Severity
from ci_bot.core.report import KustomizationState
from ci_bot.report import html
from tests.report import hostile, samples

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The report page needs chromium on PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own background requests go nowhere either.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The page must log no error, break no policy and request nothing."""
    complaints, pages = [], []

    def show(report, origin=None, notes=(), **options):
        file = tmp_path / "report.html"
        file.write_text(html.render(report, origin, notes), encoding="utf-8")
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or complaints.append(r.url))
        page.goto(file.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert complaints == []


def objects(page):
    return page.locator(".change .object")


def test_the_grid_and_the_filters_narrow_findings_and_changes(show):
    page = show(samples.errors())
    expect(page.locator("h1")).to_have_text("1 error on dev")
    expect(page.locator("#grid .failed")).to_have_count(2)
    expect(objects(page)).to_have_count(5)

    page.get_by_label("flux-system/apps on dev: failed").click()
    expect(objects(page)).to_have_text(["Deployment shop/web"])
    expect(page.locator(".finding:visible")).to_contain_text(["must be a string"])
    expect(page.locator(".finding:visible")).to_have_count(1)

    page.reload()  # the address holds the filters
    expect(page.locator("#changes .count")).to_have_text("1 of 5")

    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("IO-THREADS")
    expect(objects(page)).to_have_text(["StatefulSet cache/valkey"])
    page.get_by_label("Kind of change").select_option("removed")
    expect(page.get_by_text("No change matches")).to_be_visible()


def test_a_cell_finds_a_change_whose_kustomization_is_named_otherwise_elsewhere(show):
    grid = (
        KustomizationState("dev", samples.APPS, "changed"),
        KustomizationState("qa", "flux-system/qa-apps", "changed"),
    )
    page = show(replace(samples.report_of(changes=[samples.IMAGE]), kustomizations=grid))
    page.get_by_label("flux-system/qa-apps on qa: changed").click()
    expect(page.get_by_label("Kustomization", exact=True)).to_have_value("flux-system/qa-apps")
    expect(objects(page)).to_have_count(1)


def test_the_page_says_where_it_is_from_and_links_each_line(show):
    home = "https://forge.example/shop/fleet"
    origin = html.Origin("shop/fleet", home, "{}/{}/{}#L{}".format, "#7", f"{home}/pull/7")
    report = samples.errors()
    page = show(report, origin, ["Overridden by `maintainer`"])
    assert page.title().startswith("shop/fleet#7 · ")
    expect(page.get_by_role("link", name="#7")).to_have_attribute("href", f"{home}/pull/7")
    expect(page.locator(".note")).to_have_text("Overridden by maintainer")
    for at in (samples.WRONG_TYPE.location, *samples.WRONG_TYPE.related):
        url = f"{home}/{report.revisions.head}/{at.file}#L{at.line}"
        expect(page.get_by_role("link", name=str(at))).to_have_attribute("href", url)


def on_each_cluster():
    def own(name):
        return (
            replace(samples.IMAGE, clusters=(name,), diff=f" zone: {name}-1\n-a\n+b\n"),
            replace(samples.WRONG_TYPE, clusters=(name,), message=f"It is {name}-1."),
        )

    changes, findings = zip(own("dev"), own("qa"), strict=True)
    finding = replace(findings[0], clusters=("dev", "qa"), variants=findings)
    return samples.report_of(changes=changes, findings=[finding])


def test_filtered_to_a_cluster_it_shows_that_clusters_lines(show):
    page = show(on_each_cluster())
    expect(page.locator(".diff")).to_contain_text("zone: dev-1")
    page.get_by_label("Cluster", exact=True).select_option("qa")
    expect(page.locator(".diff")).to_contain_text("zone: qa-1")
    expect(page.get_by_text("It is qa-1.")).to_be_visible()
    assert "dev-1" not in page.locator("main").inner_text()


def test_search_finds_clusters_and_on_a_phone_its_results_come_first(show):
    page = show(samples.errors(), viewport={"width": 390, "height": 700})
    page.get_by_label("Search").fill("io-threads")
    expect(objects(page)).to_be_in_viewport()
    page.get_by_label("Search").fill("qa shop/web")
    expect(objects(page)).to_have_text(["Deployment shop/web"])


def test_diffs_are_side_by_side_or_in_one_column(show):
    long = replace(samples.IMAGE, object="ConfigMap/a/long", diff="+line\n" * 1500)
    page = show(samples.report_of(changes=[samples.IMAGE, long]))
    edit = page.locator("tr:has(mark)")
    expect(edit).to_have_count(1)
    expect(edit.locator("mark")).to_have_text(["4.2", "5.0"])
    expect(edit.locator(".line.plus")).to_have_attribute("data-line", "21")
    page.get_by_label("Side by side").uncheck()
    expect(edit).to_have_count(2)

    page.get_by_text("a/long").click()
    page.locator(".more-lines:visible").click()
    expect(page.locator(".change").last.locator("tr")).to_have_count(1500)


def test_the_keyboard_is_enough(show):
    page = show(samples.errors())
    page.get_by_label("Show 1 unchanged").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter", "j", "Enter"):
        page.keyboard.press(key)
    expect(objects(page)).to_have_text(["Deployment shop/web"])
    expect(page.locator(".change[open]")).to_have_count(0)
    page.keyboard.press("Escape")
    page.keyboard.type("/legacy")
    expect(objects(page)).to_have_text(["Namespace legacy"])


def test_the_theme_follows_the_system_until_it_is_switched(show):
    page = show(samples.clean(), color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_role("button", name="Light").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_the_theme_is_remembered(show):
    page = show(samples.errors(), color_scheme="light")
    page.get_by_role("button", name="Dark").click()

    page.reload()

    expect(page.locator("html")).to_have_class("dark")
    expect(page.get_by_role("button", name="Light")).to_be_visible()


def test_a_link_to_a_rule_lands_on_it_and_leaves_the_filters_alone(show):
    report = samples.errors()
    rule = RuleText(report.findings[0].rule, Severity.ERROR, "What", "An example", "A fix")
    page = show(replace(report, rules=(rule,)), viewport={"width": 1000, "height": 400})
    address = page.url.partition("#")[0]
    page.goto("about:blank")

    page.goto(f"{address}#rule-{rule.id}")
    expect(page.locator(".rule-text:target")).to_be_in_viewport(ratio=1)

    page.get_by_label("Cluster", exact=True).select_option("dev")
    page.get_by_role("link", name=rule.id).first.click()
    expect(page.locator(".rule-text:target")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Cluster", exact=True)).to_have_value("dev")


@pytest.mark.parametrize("name", ["Deployment/web", "deployment/shop/web", "shop/web"])
def test_search_takes_an_object_as_a_command_does(show, name):
    page = show(samples.errors())

    page.get_by_label("Search").fill(name)

    expect(objects(page).first).to_have_text("Deployment shop/web")
    page.get_by_label("Search").fill("Secret/approle")
    expect(page.locator(".finding:visible")).to_contain_text(["must be a string"])
    page.get_by_label("Search").fill("Deployment/(web")
    expect(page.get_by_text("No change matches")).to_be_visible()


@pytest.mark.parametrize("total", [3, 12, 50])
def test_a_phone_shows_every_cluster(show, total):
    clusters = tuple(f"eu-west-{number}" for number in range(total))
    cells = tuple(KustomizationState(name, "flux-system/apps", "failed") for name in clusters)
    report = replace(samples.errors(), clusters=clusters, kustomizations=cells)

    page = show(report, viewport={"width": 360, "height": 740})

    edges = page.locator("#grid td").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    )
    assert (len(edges), min(edges) > 0, max(edges) <= 360) == (total, True, True)


def test_five_thousand_changes_are_drawn_a_page_at_a_time_and_all_searched(show):
    page = show(samples.huge())
    expect(page.locator("#grid td")).to_have_count(80 * 50)
    expect(objects(page)).to_have_count(100)
    expect(page.locator(".diff")).to_have_count(0)
    page.locator("#more").click()
    expect(objects(page)).to_have_count(200)
    page.locator("#search").fill("shop/app-4998:")
    expect(objects(page)).to_have_text(["Ingress team-49/app-999"])
    expect(page.locator(".diff")).to_contain_text("shop/app-4998:1.5.0")


def test_a_repository_cannot_add_to_the_page(show):
    text = "</script></title></pre><!--\"'><img src=x onerror=console.log(1)>\udc80"
    page = show(hostile.report_with(text))
    expect(objects(page)).to_have_count(3)
    expect(page.locator("img")).to_have_count(0)
    for place in ("h1", "#grid", "#findings", "#versions", "#list"):
        expect(page.locator(place)).to_contain_text("<img src=x")
    page.locator("#grid td").click()
    expect(page.locator("#findings .count")).to_have_text("2")


def test_findings_can_be_read_without_scripts(show):
    page = show(samples.errors(), java_script_enabled=False)
    expect(page.locator(".finding:visible")).to_have_count(4)


def test_the_page_carries_the_policy_that_the_server_sends():
    policy = html.CONTENT_SECURITY_POLICY.replace("'", "&#39;")
    assert f'http-equiv="Content-Security-Policy" content="{policy}"' in html.render(
        samples.clean()
    )
