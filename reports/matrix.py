"""What the matrices of a host's paths add up to. `tutti_qual.matrix.document` makes each one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tutti_qual.reports.text import counted, headline, printable

if TYPE_CHECKING:
    from tutti_qual.reports.model import HostRecord, Result

Document = dict[str, Any]

# The first that a host has gives its pairing.
TITLES = {
    "native": "Native submission",
    "gds": "GDS",
    "staged": "Staged",
    "stock.staged": "Staged, via stock",
    "memory": "Host memory",
    "stock.memory": "Host memory, via stock",
}


def paths_of(host: "HostRecord") -> list[Document]:
    """Those whose test's result still stands."""
    if not host.matrices:
        return []
    ran = {x.id for x in host.results.values() if x.outcome not in ("skipped", "not_run")}
    standing = {each["path"]: each for test, each in host.matrices.items() if test in ran}
    return [standing[name] for name in TITLES if name in standing]


def unmeasured(host: "HostRecord") -> list["Result"]:
    """The matrix's tests that left no figures."""
    ours = (each for each in host.results.values() if "/test_matrix.py::" in each.id)
    return [x for x in ours if x.id not in host.matrices or x.outcome in ("skipped", "not_run")]


def conclusion(host: "HostRecord") -> list[str]:
    """What was found, each thing once. Then the totals, and what was left out."""
    paths = paths_of(host)
    if not paths:
        return []
    lines = [*_findings(paths)] or ["No bottleneck was found in what was measured."]
    for path in paths:
        lines += [_on(path, text) for text in (path["summary"], *path["remarks"])]
    for test in unmeasured(host):
        if test.outcome != "skipped":
            name = test.id.rpartition("::")[2]
            lines.append(f"{name} gave no figures: {headline(test.reason, 120)}")
    if not any(path["gpus"] for path in paths):
        lines.append("No GPU took part, so copies and pairs were not measured, and none is paired.")
    lines += [f"{gap[0].upper()}{gap[1:]}." for gap in gaps(host)]
    return [printable(line) for line in lines]


def _findings(paths: list[Document]) -> Iterator[str]:
    told: dict[str, set[str]] = {}
    found = [(path, each) for path in paths for each in path["findings"]]
    for path, each in sorted(found, key=lambda x: (not x[1]["fault"], x[1]["kind"] == "unclear")):
        about = set(each["devices"] or each["links"] or [path["path"]])
        if not about <= told.setdefault(each["kind"], set()):
            told[each["kind"]] |= about
            yield each["text"] if each["kind"] == "device" else _on(path, each["text"])


def _on(path: Document, text: str) -> str:
    return f"{TITLES[path['path']]}: {text[0].lower()}{text[1:]}"


def bottlenecks(host: "HostRecord") -> int:
    """How many things the matrices name as slow."""
    named = [
        {**path, "findings": [each for each in path["findings"] if each["kind"] != "unclear"]}
        for path in paths_of(host)
    ]
    return len([*_findings(named)])


def gaps(host: "HostRecord") -> Iterator[str]:
    """The devices that a matrix should have had, if it is to speak for the host."""
    lacking: dict[str, None] = {}
    paths = paths_of(host)
    is_unpaired = not (host.emulated or any(path["gpus"] for path in paths))
    for path in paths:
        labels = {each["label"] for each in (*path["drives"], *path["gpus"])}
        drives = () if path["path"] == "gds" else host.hardware.scratch
        gpus = host.hardware.gpus if path["gpus"] or is_unpaired else ()
        lacking |= {each: None for each in drives if each not in labels}
        lacking |= {f"GPU {each}": None for each in gpus if str(each) not in labels}
    if lacking:
        yield f"the matrix left out {counted(len(lacking), 'device')}: {', '.join(lacking)}"


def _paired(host: "HostRecord") -> Document | None:
    placed = (x for x in paths_of(host) if x["gpus"] and any(d["nvmes"] for d in x["drives"]))
    return next(placed, None)


def pairing(host: "HostRecord") -> list[Document]:
    """Keys of the entries under `nvmes` in the file of Tutti's daemon."""
    allowed: dict[str, set[int]] = {}
    for drive in path["drives"] if (path := _paired(host)) else ():
        for address in drive["nvmes"]:
            allowed.setdefault(address, set()).update(drive["partners"])
    return [{"pci_addr": x, "allowed_accel_ids": sorted(ids)} for x, ids in allowed.items()]


def pairing_yaml(host: "HostRecord") -> list[str]:
    if not (path := _paired(host)):
        return []
    places = (f"{x['label']} is {x['addresses'][0]}" for x in path["gpus"] if x["addresses"])
    lines = [f"# accel_id {text}" for text in places]
    entry = '  - {{pci_addr: "{pci_addr}", allowed_accel_ids: {allowed_accel_ids}}}'
    return [*lines, "nvmes:", *(entry.format(**each) for each in pairing(host))]


def matrix_lines(host: "HostRecord", brief: bool) -> list[str]:
    """For the terminal. A `brief` pairing takes one line."""
    lines = [f"matrix: {text}" for text in conclusion(host)]
    if (entries := pairing(host)) and brief:
        listed = ", ".join("{pci_addr} {allowed_accel_ids}".format(**each) for each in entries)
        return [*lines, f"matrix: the best allowed_accel_ids: {listed}"]
    if entries:
        lines.append("matrix: the best pairing, for the entries in tutti_daemon.yaml:")
    return lines + [f"  {line}" for line in pairing_yaml(host)]


def dump_matrix(host: "HostRecord") -> Document | None:
    if not (paths := paths_of(host)):
        return None
    by_test = {test: each for test, each in host.matrices.items() if each in paths}
    return {"conclusion": conclusion(host), "pairing": pairing(host), "tests": by_test}
