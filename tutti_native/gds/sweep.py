"""Direct against staged reads into device memory, over object size, batch size and slots."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tutti_native.accel import Accelerator
from tutti_native.gds.engines import Files
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import padded
from tutti_native.gds.library import Driver
from tutti_native.gds.load.records import Records
from tutti_native.gds.reader import Request
from tutti_native.gds.store import Store
from tutti_native.gds.verify import Landing, fresh_data
from tutti_native.nvme.metrics import MIB, median, spread
from tutti_native.resource import Resource


class Case(NamedTuple):
    direct: bool
    batch: int
    slots: int  # 0 for the direct path, which takes none


class Row(NamedTuple):
    path: str  # the engine's switch: direct or staged
    phase: str  # cold or warm
    object_bytes: int
    objects: int
    batch: int
    slots: int
    mib_per_s: float
    spread: float
    lease_hits: int  # in the last repeat

    @property
    def name(self) -> str:
        size = self.object_bytes
        shape = f"{size >> 10}k" if size % 1024 == 0 else str(size)
        slots = f".slots{self.slots}" if self.slots else ""
        return f"{shape}.batch{self.batch}.{self.path}{slots}.{self.phase}"


class WorkingSet(Resource):
    """Records of one size in a store, and device memory with a place for each."""

    def __init__(
        self, accel: Accelerator, files: Files, folder: Path, size: int, count: int
    ) -> None:
        self.accel, self.files, self.size = accel, files, size
        self.values = [fresh_data(size) for _ in range(count)]
        step = padded(size)
        with ExitStack() as stack:
            scratch = stack.enter_context(Scratch(folder, step * count))
            self.store = stack.enter_context(Store(scratch.path, max(step, 256 * MIB)))
            for index, value in enumerate(self.values):
                self.store.put(str(index), value)
            self.store.sync()
            self.landing = Landing(accel, step * count)
            stack.enter_context(self.landing.whole)
            if isinstance(files, Driver) and files.can_register(self.landing.whole):
                stack.enter_context(files.register_buffer(self.landing.whole))
            self._stack = stack.pop_all()
        parts = (self.landing.buffer.part(index * step, size) for index in range(count))
        self.requests = [Request(str(index), part) for index, part in enumerate(parts)]

    def check(self, what: str) -> None:
        """Verify every byte, and poison them for the next pass."""
        parts = [request.destination for request in self.requests]
        self.landing.check_parts(zip(parts, self.values, strict=True), what)
        self.landing.poison()

    def close(self) -> None:
        self._stack.close()


def measure(data: WorkingSet, case: Case, repeats: int, lease_seconds: float) -> Iterator[Row]:
    """A cold pass finds no lease; the warm one follows it at once."""
    path = "direct" if case.direct else "staged"
    passes: dict[str, list[tuple[float, int]]] = {"cold": [], "warm": []}
    places = [place for each in data.requests if (place := data.store.locate(each.key))]
    with Records(data.accel, places, data.landing.buffer, case.batch) as records:
        if case.direct:
            records.read_directly(data.files)
        else:
            records.stage(case.slots or 1, lease_seconds)
        for _ in range(repeats):
            records.revoke()
            for phase, results in passes.items():
                seconds, hits = records.read(f"the {phase} {path} pass")
                results.append((data.size * len(places) / MIB / seconds, hits))
                data.check(f"the {phase} {path} pass")
    for phase, results in passes.items():
        rates = [rate for rate, _ in results]
        shape = data.size, len(data.requests), case.batch, case.slots
        yield Row(path, phase, *shape, median(rates), spread(rates), results[-1][1])


def sweep(
    accel: Accelerator,
    files: Files,
    folder: Path,
    *,
    total: int = 64 * MIB,
    sizes: Sequence[int] = (64 << 10, MIB, 8 * MIB),
    batches: Sequence[int] = (1, 8),
    slots: Sequence[int] = (),
    repeats: int = 3,
    lease_seconds: float = 0.5,
) -> list[Row]:
    """With no `slots`: one for each object, and at the largest batch also half as many."""
    rows: list[Row] = []
    for size in sizes:
        count = max(total // size, 2)
        cases = [Case(not n, batch, n) for batch in batches for n in (0, *(slots or [count]))]
        cases += [] if slots else [Case(False, max(batches), count // 2)]
        with WorkingSet(accel, files, folder, size, count) as data:
            rows += [row for case in cases for row in measure(data, case, repeats, lease_seconds)]
    return rows


def as_csv(rows: Iterable[Row], verdict: str, emulated: bool) -> str:
    """`verdict` says what the library made of the rows called direct."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*Row._fields, "library_path", "emulated"])
    for row in rows:
        shown = row._replace(mib_per_s=round(row.mib_per_s, 1), spread=round(row.spread, 3))
        writer.writerow([*shown, verdict if row.path == "direct" else "", str(emulated).lower()])
    return text.getvalue()
