"""The pages, in headless Chromium."""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.matrix.simulation import Server, Simulation, recorded
from tests.reports.deliveries import delivery, large_host, troubled
from tests.reports.made_up import DRIVES, odd_hosts
from tests.reports.runs import DRIVE, MARKUP, bandwidth, host, name_of, result
from tutti_qual.cli import main
from tutti_qual.reports import matrix
from tutti_qual.reports.differences import study
from tutti_qual.reports.layout import archive_name
from tutti_qual.reports.model import HostRecord, Measurement, RunRecord
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.publish import write_pages
from tutti_qual.reports.rows import row_of
from tutti_qual.reports.run import Run
from tutti_qual.reports.sheet import render_sheet

pytestmark = pytest.mark.slow

ODD_NAME = "rack #1 <b>é"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}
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
    bad.describe({f"{DRIVE} serial": MARKUP})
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


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_both_pages_show_users_text_as_text(page, lab):
    page.goto(lab)
    bad, good = page.locator("#hosts > tbody > tr").all()
    expect(page.locator("#verdict")).to_have_text("fail")
    expect(page.locator("#causes")).to_contain_text(f"data corruption: {DRIVE}: {MARKUP}")
    for text in (ODD_NAME, "data corruption", "1 waived"):
        expect(bad).to_contain_text(text)
    expect(good.locator(".level")).to_have_text("none emulated")
    expect(page.locator(".build").first).to_contain_text(f"2 x H100, 1 x {MARKUP} GDC5")
    expect(page.locator("img, b b, a b")).to_have_count(0)
    bad.get_by_role("link", name=ODD_NAME).click()
    expect(page.locator("h1")).to_have_text(f"{ODD_NAME}: Failed")
    expect(page.locator(".device").first).to_have_text(f"{DRIVE}{MARKUP} GDC5")
    expect(page.locator(".chart[open]")).to_contain_text("LIMIT MISSED")
    expect(page.locator("img, b b, h1 b")).to_have_count(0)


def visit_every_link(page, start):
    """The files that are reached. Each must be there, and so must the place in it."""
    due, reached = [start], {start}
    for url in due:
        page.goto(url)
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), url
        for link in set(page.evaluate("[...document.links].map(each => each.href)")):
            file, place = urldefrag(link)
            assert path_of(file).is_file(), link
            assert not place or f'id="{place}"' in path_of(file).read_text(), link
            if file not in reached and file.endswith("/index.html"):
                due.append(file)
            reached.add(file)
    return {str(path_of(each).relative_to(path_of(start).parent)) for each in reached}


def path_of(url):
    return Path(url2pathname(urlsplit(url).path))


def test_every_link_leads_to_what_was_built_and_each_page_fits_a_phone(page, lab, tmp_path):
    page.set_viewport_size(PHONE)
    folder = Path(shutil.copytree(path_of(lab).parent, tmp_path / "run"))
    start = (folder / "index.html").as_uri()
    own = ("index.html", "ocp.jsonl", "report.html")
    files = {f"{name}/{file}" for name in (ODD_NAME, "vm") for file in own}
    files |= {"index.html", "verdict.json", "junit.xml", "measurements.csv"}
    gone = {"vm/report.html", f"{ODD_NAME}/{archive_name(DRIVE)}"}
    assert visit_every_link(page, start) == files | gone
    for name in gone:
        (folder / name).unlink()
    assert main(["report", "--no-html", str(folder)]) == 0
    assert visit_every_link(page, start) == files - gone


def test_a_failure_is_reached_from_the_overview_with_log_chart_and_history(page, lab):
    page.goto(lab)
    page.locator("#hosts").get_by_role("link", name=ODD_NAME).click()
    page.get_by_role("link", name="Allure report").click()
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
    page.locator("#hosts").get_by_role("link", name="vm", exact=True).click()
    page.get_by_role("link", name="Allure report").click()
    expect(page.get_by_text("Host vm: pass (emulated)")).to_be_visible()
    expect(page.get_by_text("100%")).to_be_visible()
    open_tab(page, "Suites")
    page.get_by_text("safe", exact=True).click()
    page.get_by_text("safe/test_drive.py", exact=True).click()
    expect(page.get_by_text("test_0 [emulated]")).to_be_visible()


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forty")
    run = delivery(40, odd=True)
    write_pages(folder, run)
    return (folder / "index.html").as_uri(), study(run).differences


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_nine_oddities_among_forty_are_at_most_one_click_from_the_first_screen(page, forty, size):
    url, differences = forty
    page.set_viewport_size(size)
    page.goto(url)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("h1")).to_have_text("39 of 40 hosts meet accept")
    expect(page.locator("#causes .step")).to_be_in_viewport()
    names = page.locator("#hosts tbody th").all_inner_texts()
    assert set(names[:9]) == set(odd_hosts(40))
    link = page.get_by_role("link", name="9 hosts differ from their like")
    expect(link).to_be_in_viewport()
    link.click()
    for name in odd_hosts(40):
        entry = page.locator("#differences .cause", has_text=name).first
        expect(entry).to_contain_text(differences[name][0].text)
        if size == LAPTOP:
            expect(entry).to_be_in_viewport()
    slow = next(name for name, oddity in odd_hosts(40).items() if oddity == "slow drive")
    plot = page.locator("figure:visible", has_text="cpu.read.peak_bandwidth")
    expect(plot.locator(".outlier")).to_have_text([re.compile(f"{slow} {DRIVES[0]}")])


def sheets_of(page, record):
    page.set_content(render_sheet(row_of(record, True, record.differences, ()), "run", ()))
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter")))


def test_a_host_with_8_gpus_and_24_drives_prints_on_two_sheets_whatever_went_wrong(
    page, monkeypatch
):
    assert sheets_of(page, delivery(1).hosts["gpu-n01"]) == 1
    record = large_host()
    assert sheets_of(page, record) <= 2
    page.emulate_media(media="print")
    printed = page.locator("body").inner_text()
    serials = [x for key, x in record.environment.items() if key.endswith(("serial", "uuid"))]
    assert len(serials) == 33 and all(serial in printed for serial in serials)
    assert "Signed for check and accept only" in printed and "Environment" not in printed
    monkeypatch.setattr(matrix, "conclusion", lambda host: host.notes)
    assert sheets_of(page, troubled(record)) <= 2
    assert "more, not printed" in page.locator("body").inner_text()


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
    names = page.locator("#hosts > tbody th:visible")
    assert names.all_inner_texts()[:4] == ["rack7", "rack0", "rack1", "rack2"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.fill("#filter", "6.1.0 pass")
    expect(names).to_have_count(99)
    page.fill("#filter", "")
    expect(names).to_have_count(50)
    page.get_by_role("button", name="Show all 200 hosts").click()
    expect(names).to_have_count(200)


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
        assert 3 * small < large <= 10.2 * small


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_the_matrix_of_8_gpus_and_24_drives_shows_its_cause_and_fits(page, run, tmp_path, size):
    simulation = Simulation(Server(tmp_path / "sysfs", behind_x4=(2, 3)), socket_link=3000)
    recorded(run, {"native": simulation.survey()}, ODD_NAME)
    run.finish(html=False)
    page.set_viewport_size(size)
    page.goto((run.folder / ODD_NAME / "index.html").as_uri())
    expect(page.locator("#matrix")).to_contain_text("x4 uplink of switch 0000:30:00.0")
    page.get_by_role("link", name="Drive-to-GPU matrix").click()
    expect(page.locator("#conclusion")).to_contain_text("x4 uplink of switch 0000:30:00.0")
    expect(page.locator(".heat .chosen")).to_have_count(24)
    expect(page.locator(".heat .s4[title*='.gpu']")).to_have_count(96)
    expect(page.locator(".blamed", has_text="0000:30:00.0")).to_contain_text("of 7,512")
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
