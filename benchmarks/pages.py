"""How the cost of a run's pages grows with its hosts, and how soon the overview opens."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.reports.deliveries import delivery
from tutti_qual.reports.layout import INDEX
from tutti_qual.reports.publish import write_pages

SIZES = 50, 500, 50  # the small run twice, since a shared machine's speed drifts
MOST_GROWTH = 1.25  # of the cost for each host
MOST_SECONDS = 2
_PAINTED = """new Promise(done =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"""


def build(folder: Path, hosts: int) -> float:
    """The CPU time for the overview and for each host's page and OCP stream."""
    run = delivery(hosts, odd=True)
    start = time.process_time()
    write_pages(folder, run)
    return time.process_time() - start


def opening(overview: Path) -> list[float]:
    """From the request to the first frame after it has loaded, in three fresh tabs."""
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            page.goto(overview.as_uri())
            times.append(page.evaluate(_PAINTED))
            page.close()
    return sorted(times)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder, each = Path(scratch), []
        build(folder, 2)  # compiles the templates
        for hosts in SIZES:
            each.append(build(folder, hosts) / hosts)
            size = (folder / INDEX).stat().st_size >> 10
            print(f"{hosts} hosts: {each[-1] * 1000:.0f} ms each; the overview has {size} KiB")
            if hosts == max(SIZES):
                least, seconds, most = opening(folder / INDEX)
    growth = 2 * each[1] / (each[0] + each[2])
    print(f"a host costs {growth:.2f} times as much in the larger run; at most {MOST_GROWTH}")
    print(
        f"its overview opens in {seconds:.2f} s ({least:.2f} to {most:.2f}); at most {MOST_SECONDS}"
    )
    return int(growth > MOST_GROWTH or seconds > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
