"""All that a controller says of itself at one moment, and what it would not say."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tutti_native.nvme import identify, logs, ocp
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.logs import Page
from tutti_native.nvme.status import NvmeError

_Page = TypeVar("_Page", bound=Page)
_MOST_NAMESPACES = 16
ABSENT = "the drive does not have it"
MISSING_FILE = "missing.json"
# The name of each page's file, and the Controller method that reads it.
PAGES: dict[type[Page], tuple[str, str]] = {
    logs.Abilities: ("identify-controller", "abilities"),
    logs.Smart: ("log-02h-smart", "smart"),
    logs.ErrorLog: ("log-01h-errors", "error_log"),
    logs.FirmwareSlots: ("log-03h-firmware-slots", "firmware_slots"),
    logs.SelfTestLog: ("log-06h-self-tests", "self_tests"),
    ocp.ExtendedHealth: ("log-c0h-ocp-health", "extended_health"),
    ocp.LatencyMonitor: ("log-c3h-ocp-latency", "latency_monitor"),
}


def name_of(kind: type[Page]) -> str:
    return PAGES[kind][0]


@dataclass
class Snapshot:
    pages: dict[type[Page], Page] = field(default_factory=dict)
    absent: set[type[Page]] = field(default_factory=set)
    namespaces: dict[int, bytes] = field(default_factory=dict)
    refusals: dict[type[Page], str] = field(default_factory=dict)
    trouble: str = ""  # why the drive was asked no further

    def get(self, kind: type[_Page]) -> _Page | None:
        page = self.pages.get(kind)
        return page if isinstance(page, kind) else None

    @property
    def unread(self) -> dict[type[Page], str]:
        """The pages that the drive may have and did not give, each with the reason."""
        rest = (kind for kind in PAGES if kind not in self.pages and kind not in self.absent)
        return {kind: self.refusals.get(kind, self.trouble) for kind in rest}

    def read(self, controller: Controller, absent: Collection[type[Page]] = ()) -> "Snapshot":
        """A drive may log each request for a page that it lacks, so those in `absent` are not made.

        After one command that gets no answer, no other is sent.
        """
        self.absent.update(absent)
        try:
            for kind, (_, method) in PAGES.items():
                if kind not in absent:
                    self._read_page(kind, getattr(controller, method))
            for nsid in sorted(controller.active_namespaces())[:_MOST_NAMESPACES]:
                self.namespaces[nsid] = controller.namespace_page(nsid)
        except (OSError, NvmeError) as error:
            self.trouble = f"the drive did not answer: {error}"
        return self

    def _read_page(self, kind: type[Page], read: Callable[[], Page | None]) -> None:
        try:
            page = read()
        except NvmeError as error:
            self.refusals[kind] = str(error)
            return
        if page is None:
            self.absent.add(kind)
        else:
            self.pages[kind] = page

    @classmethod
    def of_files(cls, files: Mapping[str, bytes]) -> "Snapshot":
        """The pages among what `files` gave."""
        reasons = json.loads(files.get(MISSING_FILE, b"{}"))
        raw = {kind: files.get(f"{name_of(kind)}.bin") for kind in PAGES}
        absent = {kind for kind in PAGES if reasons.get(name_of(kind)) == ABSENT}
        return cls({kind: kind.of(data) for kind, data in raw.items() if data}, absent)

    def files(self) -> dict[str, bytes]:
        missing = {**dict.fromkeys(self.absent, ABSENT), **self.unread}
        reasons = {name_of(kind): missing[kind] for kind in PAGES if kind in missing}
        if self.trouble and not self.namespaces:
            reasons["identify-namespace"] = self.trouble
        return {
            **{f"{name_of(kind)}.bin": page.raw for kind, page in self.pages.items()},
            **{f"identify-namespace-{n}.bin": page for n, page in self.namespaces.items()},
            MISSING_FILE: json.dumps(reasons, indent=1).encode(),
        }


def decoded(files: dict[str, bytes]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The fields of each page among a snapshot's files, under the file's name without `.bin`."""
    for kind, (name, _) in PAGES.items():
        if data := files.get(f"{name}.bin"):
            head = identify.Controller.parse(data)._asdict() if kind is logs.Abilities else {}
            yield name, head | kind.of(data).decoded()
    for name, data in files.items():
        if name.startswith("identify-namespace-"):
            yield name.removesuffix(".bin"), identify.Namespace.parse(data)._asdict()
