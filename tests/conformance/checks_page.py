"""Rewrites the tables of docs/checks.md from the catalogue and the suites."""

import ast
import re
from itertools import groupby
from pathlib import Path

from tutti_qual.reports.defects import ANY_TEST, catalogue

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/checks.md"
FOLDERS = ("safe/conformance", "destructive/conformance", "destructive/peer")


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def defect_tables():
    for severity, defects in groupby(catalogue(), lambda defect: defect.severity):
        yield from (f"### {severity.capitalize()}", "")
        yield from (row("Defect", "What it means", "Cures", "Tests"), "|---|---|---|---|")
        for defect in defects:
            names = ["any" if x == ANY_TEST else f"`{x.partition('::')[2]}`" for x in defect.tests]
            yield row(f"`{defect.name}`", defect.meaning, "; ".join(defect.cures), ", ".join(names))
        yield ""


def file_table():
    yield from (row("File below `suites/`", "Checks"), "|---|---|")
    for folder in FOLDERS:
        for file in sorted((ROOT / "suites" / folder).glob("test_*.py")):
            about = ast.get_docstring(ast.parse(file.read_text())).partition("\n\n")[0]
            yield row(f"`{folder}/{file.name}`", about)
    yield ""


def current():
    text = PAGE.read_text()
    for name, lines in (("defects", defect_tables()), ("files", file_table())):
        before, start, _, end, after = re.split(f"(<!-- /?generated: {name} -->)", text)
        text = "\n".join([before + start, "", *lines, end + after])
    return text


if __name__ == "__main__":
    PAGE.write_text(current())
