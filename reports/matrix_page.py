"""HOST/matrix.html: each path's heat map, and its load on the PCIe tree."""

from tutti_qual.reports import matrix
from tutti_qual.reports.matrix import Document
from tutti_qual.reports.model import HostRecord
from tutti_qual.reports.pages import render

SHADES = 10


def render_matrix(host: HostRecord) -> str:
    """Empty for a host that has none."""
    if not (paths := matrix.paths_of(host)):
        return ""
    values = {
        "host": host,
        "paths": [{**path, **_views(path)} for path in paths],
        "conclusion": matrix.conclusion(host),
        "pairing": "\n".join(matrix.pairing_yaml(host)),
        "unmeasured": matrix.unmeasured(host),
        "missed": {each.name for each in host.measurements if each.missed},
    }
    return render("matrix.html.j2", {**values, "shades": SHADES, "shade": _shade, "rate": _rate})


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
