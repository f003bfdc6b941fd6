"""Where runs go, and the names of the files in one."""

import itertools
import re
import time
from pathlib import Path

from tutti_native.errors import QualError

VERDICT = "verdict.json"
INDEX = "index.html"
JUNIT = "junit.xml"
MEASUREMENTS = "measurements.csv"
PORT_WORK_LIST, PORT_SARIF = "port-work-list.txt", "port.sarif"
RUN_FILES = (VERDICT, INDEX, JUNIT, MEASUREMENTS, PORT_WORK_LIST, PORT_SARIF)

ALLURE_RESULTS = "allure-results"
REPORT = "report.html"
HISTORY = "history.json"
RESULTS_LOG = "results.jsonl"
OCP = "ocp.jsonl"
MATRIX = "matrix.html"
HOST_SUMMARIES = (INDEX, OCP, MATRIX)
HOST_FILES = (*HOST_SUMMARIES, RESULTS_LOG, ALLURE_RESULTS, REPORT, HISTORY)


def archive_name(drive: str) -> str:
    """With a colon in it, tar and scp would look for another machine."""
    return f"drive-{re.sub(r'[^0-9a-f.]', '-', drive)}.tar.gz"


def check_host_name(name: str) -> None:
    """A host's name is also the name of its folder in a run."""
    if not re.fullmatch(r"[^./-][^/]{0,199}", name) or not name.isprintable() or name in RUN_FILES:
        raise QualError(f"{name!r} cannot name a host's folder in a report. Rename the host.")


def runs_folder() -> Path:
    """reports/runs/ of the checkout, or of the working folder for an installed copy."""
    here = Path(__file__).resolve().parent
    in_checkout = (here.parent / "pyproject.toml").is_file()
    return (here if in_checkout else Path.cwd() / "reports") / "runs"


def fresh_folder() -> Path:
    parent = runs_folder()
    parent.mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    repeats = itertools.count(2)
    folder = parent / stamp
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = parent / f"{stamp}-{next(repeats)}"
        else:
            return folder


def refuse_foreign(folder: Path, names: tuple[str, ...]) -> None:
    """Refuse a place where writing `names` would replace what no run of ours made."""
    taken = [path for name in names if (path := folder / name).exists() or path.is_symlink()]
    if folder.exists() and not folder.is_dir():
        taken = [folder]
    if taken:
        raise QualError(
            f"{taken[0]} is not part of a tutti-qual run, and the report would replace it. "
            "Move it, or give --report-dir another folder."
        )
