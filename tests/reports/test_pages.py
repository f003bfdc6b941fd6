"""The pages, in headless Chromium."""

import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.reports.runs import DRIVE, MARKUP, bandwidth, host, name_of, result
from tutti_qual.cli import main
from tutti_qual.reports.model import HostRecord, Measurement, RunRecord
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.run import Run

pytestmark = pytest.mark.slow

ODD_NAME = "rack #1 <b>é"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "the page tests need chromium on PATH: run `make setup`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails its test if it asks for anything but itself, or if text ran as script."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(60_000)
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", lambda note: note.type == "error" and trouble.append(note.text))
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request()
            or request.url.startswith(("data:", "blob:"))
            or trouble.append(request.url)
        ),
    )
    yield page
    assert page.evaluate("window.ran") is None
    page.close()
    assert not trouble


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The same test fails on one host, where it passed the run before, and passes on another."""
    parent = tmp_path_factory.mktemp("runs")
    earlier = Run.open(parent / "1")
    host(earlier, ODD_NAME, "passed")
    earlier.finish(html=False)
    run = Run.open(parent / "2")
    bad = host(run, ODD_NAME, None, "waived", None)
    failure = result(0, "failed", reason=MARKUP, category="data corruption", detail=MARKUP)
    bad.add(failure, attachments={"kernel log": f"nvme0: {MARKUP}"})
    bad.describe({f"minor fact {number}": "x" for number in range(9)})
    bad.describe({"kernel": MARKUP, MARKUP: "x", f"{DRIVE} firmware": "GDC5"})
    bad.describe({f"gpu {number}": f"H100 (cuda, 0000:1{number}:00.0)" for number in range(2)})
    bad.note(MARKUP)
    bad.measure(Measurement(MARKUP, 1, MARKUP, DRIVE, name_of(0), limit_min=2))
    bandwidth(bad, 3000, model=MARKUP)
    bandwidth(host(run, "vm", "passed", emulated=True), 300)
    run.finish(html=False)
    assert main(["report", str(run.folder)]) == 0
    return (run.folder / "index.html").as_uri()


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_text("Environment", exact=True)).to_have_count(0)


def test_overview_shows_each_host_with_its_text_as_text(page, lab):
    page.goto(lab)
    bad, good = page.locator("#hosts > tbody").all()
    expect(page.locator("#verdict")).to_have_text("fail")
    for text in (ODD_NAME, "1 failed", "1 waived", "1 not run", f"{MARKUP} GDC5"):
        expect(bad.locator(".summary")).to_contain_text(text)
    expect(bad.get_by_text("H100 (cuda)")).to_have_text(re.compile(r"2 . H100"))
    expect(bad.locator(".why")).to_have_text(f"data corruption: {MARKUP}")
    expect(bad.locator(".tag")).to_have_text(["fail"])
    expect(good.locator(".tag")).to_have_text(["pass", "emulated"])
    expect(page.locator(".chart[open] svg")).to_contain_text("LIMIT MISSED")
    expect(page.locator("img, #hosts b:text('é')")).to_have_count(0)


def test_a_failure_is_reached_from_the_overview_with_log_chart_and_history(page, lab):
    page.goto(lab)
    page.get_by_role("link", name=ODD_NAME).click()
    expect(page.get_by_text(f"Host {ODD_NAME}: fail")).to_be_visible()
    expect(page.get_by_text(MARKUP, exact=True).first).to_be_visible()
    open_tab(page, "Categories")
    page.get_by_text("data corruption", exact=True).click()
    page.get_by_text(f"[data corruption] {MARKUP}").first.click()
    page.get_by_text("test_0", exact=True).click()
    page.get_by_text("kernel log", exact=True).click()
    expect(page.get_by_text(f"nvme0: {MARKUP}")).to_be_visible()
    page.get_by_text("chart (MB/s)").click()
    page.wait_for_function("[...document.images].some(image => image.naturalWidth > 400)")
    page.get_by_text("History", exact=True).click()
    expect(page.get_by_text("(1 of 2)")).to_be_visible()


def test_the_other_hosts_pass_stays_apart_and_is_marked_emulated(page, lab):
    page.goto(lab)
    page.get_by_role("link", name="vm", exact=True).click()
    expect(page.get_by_text("Host vm: pass (emulated)")).to_be_visible()
    expect(page.get_by_text("100%")).to_be_visible()
    open_tab(page, "Suites")
    page.get_by_text("safe", exact=True).click()
    page.get_by_text("safe/test_drive.py", exact=True).click()
    expect(page.get_by_text("test_0 [emulated]")).to_be_visible()


def large_lab(size):
    run = RunRecord(0, finished=True)
    for number in range(size):
        results = [result(n, "failed" if n == number == 7 else "passed") for n in range(30)]
        speed = Measurement("read.peak_bandwidth", 6000 + number, "MB/s", DRIVE, name_of(0))
        facts = {"kernel": f"6.{number % 2}.0-generic", f"{DRIVE} model": "PM9A3"}
        name = f"rack{number}"
        run.hosts[name] = HostRecord(name, 0, False, {r.key: r for r in results}, [speed], facts)
    return run


def test_two_hundred_hosts_fit_the_width_worst_first_and_can_be_filtered(page):
    page.set_content(render_overview(large_lab(200), "lab", ()))
    names = page.locator("#hosts > tbody:visible th")
    assert names.all_inner_texts()[:4] == ["rack7", "rack0", "rack1", "rack2"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.fill("#filter", "6.1.0 pass")
    expect(names).to_have_count(99)


def test_the_overview_costs_linearly_from_20_to_200_hosts():
    def cost(size):
        """Lines of Python executed, which unlike time does not depend on the machine's load."""
        run, lines, tracer = large_lab(size), 0, sys.gettrace()

        def trace(*_):
            nonlocal lines
            lines += 1
            return trace

        sys.settrace(trace)
        try:
            page = render_overview(run, "lab", ())
        finally:
            sys.settrace(tracer)
        return lines, len(page)

    cost(1)  # compiles the template
    for small, large in zip(cost(20), cost(200), strict=True):
        assert 5 * small < large <= 10.2 * small
