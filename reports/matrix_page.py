"""HOST/matrix.html: each path's heat map, and its load on the PCIe tree."""

from pathlib import Path

import jinja2

from tutti_qual.reports import matrix
from tutti_qual.reports.layout import MATRIX
from tutti_qual.reports.matrix import Document
from tutti_qual.reports.model import HostRecord
from tutti_qual.reports.text import write_whole

SHADES = 10


def write_matrix_page(folder: Path, host: HostRecord) -> None:
    """`folder` is the run's. A host that no longer has a matrix loses its page."""
    page = folder / host.name / MATRIX
    if paths := matrix.paths_of(host):
        page.parent.mkdir(exist_ok=True)
        write_whole(page, _render(host, paths))
    else:
        page.unlink(missing_ok=True)


def _render(host: HostRecord, paths: list[Document]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tutti_qual.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(rate=_rate, shade=_shade)
    return environment.get_template("matrix.html.j2").render(
        host=host,
        paths=[{**path, **_views(path)} for path in paths],
        conclusion=matrix.conclusion(host),
        pairing="\n".join(matrix.pairing_yaml(host)),
        unmeasured=matrix.unmeasured(host),
        missed={each.name for each in host.measurements if each.missed},
        shades=SHADES,
    )


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or not value else f"{value:.1f}"


def _shade(value: float, best: float) -> int:
    """From 0 for the slowest cells, to SHADES - 1."""
    return min(int(SHADES * value / best), SHADES - 1)


def _views(path: Document) -> Document:
    below: dict[str | None, list[Document]] = {}
    for link in path["links"]:
        below.setdefault(link["parent"], []).append(link)
    at: dict[str, list[Document]] = {}
    for device in (*path["gpus"], *path["drives"]):
        for address in device["addresses"]:
            at.setdefault(f"device {address}", []).append(device)
    return {
        "title": matrix.TITLES[path["path"]],
        "best": max(rate for x in path["drives"] for rate in (x["alone"], *x["pairs"])),
        "best_copy": max((gpu["alone"] for gpu in path["gpus"]), default=0),
        "named": {
            x for each in path["findings"] if each["kind"] != "unclear" for x in each["devices"]
        },
        "below": below,
        "at": at,
    }
