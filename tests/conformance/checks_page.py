"""Rewrites the tables of docs/checks.md from the catalogue."""

import re
from itertools import groupby
from pathlib import Path

from tutti_qual.reports.defects import catalogue

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/checks.md"


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def defect_tables():
    for severity, defects in groupby(catalogue(), lambda defect: defect.severity):
        yield from (f"### {severity.capitalize()}", "")
        yield from (row("Defect", "What it means", "Cures"), "|---|---|---|")
        for defect in defects:
            yield row(f"`{defect.name}`", defect.meaning, "; ".join(defect.cures))
        yield ""


def current():
    before, start, _, end, after = re.split("(<!-- /?generated: defects -->)", PAGE.read_text())
    return "\n".join([before + start, "", *defect_tables(), end + after])


if __name__ == "__main__":
    PAGE.write_text(current())
