"""A model of one bound node's files, groups, maps and queues, for Hypothesis to drive.

It leaves out the calls that conforming modules may answer differently: unmapping or reusing the
ring of a live queue, and unmapping through another file. It says whether a call is accepted, and
leaves the errno of each refusal to the test of that rule.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tutti_native.nvme import QueuePair, commands
from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, Device, HostBuffer, Ioctl, MapKind, abi
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_native.snvme.memory import round_up

from ...safe.conformance import ask, expect
from .probes import TIMEOUT

FILES, SLOTS = 2, 6
EXAMPLES, STEPS = 20, 40
HUGE_PAGES = 2
NO_GROUP = 0x7FFFFFF0
SPARED, LOST = "spared", "lost"

files = st.sampled_from(range(FILES))
slots = st.sampled_from(range(SLOTS))
kinds = st.sampled_from(MapKind)
# Most calls should name the file's own group, or few would get far.
owners = st.sampled_from(["own"] * 5 + ["other", "zero", "unknown"])


@dataclass
class File:
    """What the model knows of one open file."""

    device: Device
    addresses: list[int]  # of the slots of memory that only this file maps
    group: int = 0
    maps: dict[int, tuple[MapKind, bool]] = field(default_factory=dict)  # kind, and if grouped
    queues: dict[tuple[int, int], QueuePair] = field(default_factory=dict)  # by their slots

    def busy(self, slot: int) -> bool:
        return any(slot in pair for pair in self.queues)

    def serves(self, slot: int, kind: MapKind) -> bool:
        return self.maps.get(slot) in ((kind, True), (MapKind.UNSPECIFIED, True))

    def lose_group(self) -> None:
        self.group, self.queues = 0, {}
        self.maps = {slot: entry for slot, entry in self.maps.items() if not entry[1]}


class Machine(RuleBasedStateMachine):
    def __init__(self, drive: Any, memory: HostBuffer, bar: Any, answers: Counter[str]) -> None:
        super().__init__()
        self.open: Callable[[], Device] = drive.open
        self.info, self.memory, self.bar, self.answers = drive.info, memory, bar, answers
        self.pages = -(-self.info.q_depth * SQ_ENTRY // HOST_PAGE)
        starts = range(memory.address, memory.address + memory.size, slot_size(self.info.q_depth))
        self.files = [File(self.open(), list(starts[i::FILES])) for i in range(FILES)]

    def teardown(self) -> None:
        for file in self.files:
            file.device.close()

    def expect(self, call: str, answer: str, expected: str) -> bool:
        what = f"{call} in a random sequence"
        if expected == ask.OK:
            expect.accepted(answer, what)
        else:
            expect.refused(answer, what)
        self.answers[f"{call} {answer}"] += 1
        return answer == ask.OK

    def check_other_file(self, index: int, after: str) -> None:
        """Unmap the other file's idle maps and map them again. A lost one does not end the run."""
        file = self.files[index - 1]
        for slot, (kind, grouped) in list(file.maps.items()):
            if not file.busy(slot):
                kept = ask.unmap_host(file.device, file.addresses[slot]) == ask.OK
                self.answers[f"{SPARED if kept else LOST} {kind.name} at {after}"] += 1
                del file.maps[slot]
                self.map(index=1 - index, slot=slot, kind=kind, owner="own" if grouped else "zero")

    def group_id(self, index: int, owner: str) -> int:
        own, other = self.files[index].group, self.files[index - 1].group
        return {"own": own, "other": other, "zero": 0, "unknown": NO_GROUP}[owner]

    @rule(index=files)
    def reopen(self, index: int) -> None:
        self.files[index].device.close()
        self.files[index] = File(self.open(), self.files[index].addresses)
        self.check_other_file(index, "a close")

    @rule(index=files, slot=slots)
    def reopen_beside_a_data_map(self, index: int, slot: int) -> None:
        self.map(index=1 - index, slot=slot, kind=MapKind.DATA, owner="zero")
        self.reopen(index=index)

    @rule(index=files)
    def create_group(self, index: int) -> None:
        file, argument = self.files[index], abi.new("nvm_ioctl_queue_group")
        answer = ask.send(file.device, Ioctl.CREATE_QUEUE_GROUP, argument)
        if self.expect("create", answer, "EBUSY" if file.group else ask.OK):
            file.group = min(set(range(1, FILES + 1)) - {x.group for x in self.files})
            expect.equal("the id of a new group, the lowest free", argument.group_id, file.group)

    @rule(index=files, owner=owners)
    def destroy_group(self, index: int, owner: str) -> None:
        file, group = self.files[index], self.group_id(index, owner)
        expected = "EINVAL" if not group else ask.OK if group == file.group else "ENOENT"
        if self.expect("destroy", ask.destroy_group(file.device, group), expected):
            file.lose_group()
            self.check_other_file(index, "a DESTROY")

    @rule(index=files, slot=slots, kind=kinds, owner=owners)
    def map(self, index: int, slot: int, kind: MapKind, owner: str) -> None:
        file, group = self.files[index], self.group_id(index, owner)
        if slot in file.maps or (kind == MapKind.DATA and group not in (0, file.group)):
            return
        grouped = bool(group) and kind != MapKind.DATA
        expected = "ENOENT" if grouped and group != file.group else ask.OK
        if kind in (MapKind.RING_SQ, MapKind.RING_CQ) and not group:
            expected = "EINVAL"
        answer = ask.map_host(file.device, file.addresses[slot], self.pages, kind, group)
        if self.expect("map", answer, expected):
            file.maps[slot] = kind, grouped

    @rule(index=files, slot=slots)
    def unmap(self, index: int, slot: int) -> None:
        file = self.files[index]
        if not file.busy(slot):
            expected = ask.OK if file.maps.pop(slot, None) else "EINVAL"
            self.expect("unmap", ask.unmap_host(file.device, file.addresses[slot]), expected)

    @rule(index=files, sq=slots, cq=slots, owner=owners)
    def add(self, index: int, sq: int, cq: int, owner: str) -> None:
        file, group = self.files[index], self.group_id(index, owner)
        if file.busy(sq) or file.busy(cq):
            return
        used = {queue.qid for x in self.files for queue in x.queues.values()}
        qid = next((qid for qid in self.info.user_qids if qid not in used), None)
        mapped = file.serves(sq, MapKind.RING_SQ) and file.serves(cq, MapKind.RING_CQ)
        expected = "ENOENT" if group != file.group or not mapped else ask.OK if qid else "EAGAIN"
        rings = file.addresses[sq], file.addresses[cq]
        number, argument = abi.add_request(group, [rings], self.info.abi_version)
        answer = ask.send(file.device, number, argument)
        if self.expect("add", answer, "EINVAL" if sq == cq else expected):
            expect.equal("the id of a new queue, the lowest free", argument.out_pairs[0].qid, qid)
            file.queues[sq, cq] = self.engine(rings, argument.out_pairs[0])

    @rule(index=files, pair=st.sampled_from(range(0, SLOTS, 2)))
    def bring_up(self, index: int, pair: int) -> None:
        """The calls that lead to a queue, which chance alone would seldom put in order."""
        self.create_group(index=index)
        self.map(index=index, slot=pair, kind=MapKind.RING_SQ, owner="own")
        self.map(index=index, slot=pair + 1, kind=MapKind.RING_CQ, owner="own")
        self.add(index=index, sq=pair, cq=pair + 1, owner="own")

    @rule(index=files)
    def unmap_every_slot(self, index: int) -> None:
        """Nothing but an unmap shows whether a map is still there."""
        for slot in range(SLOTS):
            self.unmap(index=index, slot=slot)

    @rule()
    def use_every_queue(self) -> None:
        for file in self.files:
            for queue in file.queues.values():
                queue.execute([commands.flush()])

    def engine(self, rings: tuple[int, int], made: Any) -> QueuePair:
        start, size = rings[1] - self.memory.address, self.info.q_depth * CQ_ENTRY
        self.memory.view[start : start + size] = bytes(size)
        return QueuePair(
            sq=rings[0],
            cq=rings[1],
            sq_doorbell=self.bar.at(made.sq_doorbell_offset),
            cq_doorbell=self.bar.at(made.cq_doorbell_offset),
            depth=self.info.q_depth,
            qid=made.qid,
            timeout=TIMEOUT,
        )


def slot_size(depth: int) -> int:
    return 1 << (round_up(depth * SQ_ENTRY, DEVICE_PAGE) - 1).bit_length()


@contextmanager
def _without_harvested_constants() -> Iterator[None]:
    """Keep Hypothesis from parsing every loaded module for numbers to try.

    In a guest that takes longer than the test, and it would make a seed's sequences depend on
    which tests ran before. There is no setting for it, and older releases do not do it.
    """
    with pytest.MonkeyPatch.context() as patch:
        providers: Any = sys.modules.get("hypothesis.internal.conjecture.providers")
        if hasattr(providers, "_get_local_constants") and hasattr(providers, "_local_constants"):
            patch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
        yield


def explore(drive: Any, seed: int, scratch: Path) -> Counter[str]:
    """Run the sequences that `seed` gives, and count each call's answers: `add 0`, `map ENOENT`."""
    set_hypothesis_home_dir(scratch)
    settings = hypothesis.settings(
        max_examples=EXAMPLES,
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        # No shrinking: a defective module is not the same module the second time.
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
    )
    answers: Counter[str] = Counter()
    size = FILES * SLOTS * slot_size(drive.info.q_depth)
    with (
        _without_harvested_constants(),
        HostBuffer(size, huge=True) as memory,
        drive.open().map_bar0(drive.info.bar0_size, writable=True) as bar,
    ):

        class Snvme(Machine):
            def __init__(self) -> None:
                super().__init__(drive, memory, bar, answers)

        run_state_machine_as_test(hypothesis.seed(seed)(Snvme), settings=settings)
    return answers
