"""What moves a matrix's data: the load generator, or for native submission the GPU's own kernel."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Generic, TypeVar

from tutti_native.accel import Accelerator
from tutti_native.gds.engines import Files
from tutti_native.gds.load import Job, Load, Target, run_together
from tutti_native.resource import Resource
from tutti_qual.matrix.copies import copy_rate
from tutti_qual.matrix.layout import Device, Flow, Layout
from tutti_qual.matrix.trials import care_for

Mover = TypeVar("Mover", bound=Resource)


class Rig(Resource, ABC, Generic[Mover]):
    """Runs flows, each by a mover that stays open until its drive is wanted for another GPU."""

    def __init__(
        self, layout: Layout, targets: Mapping[Device, Target], accels: Mapping[Device, Accelerator]
    ) -> None:
        self.layout, self.targets, self.accels = layout, targets, accels
        self.seconds = care_for(layout).seconds
        self._open: dict[Flow, Mover] = {}

    @abstractmethod
    def _make(self, drive: Device, gpu: Device) -> Mover: ...

    @abstractmethod
    def _move(self, movers: Sequence[Mover]) -> list[float]: ...

    def __call__(self, flows: Sequence[Flow]) -> list[float]:
        """A trial has flows of one kind: pairs, drives into host memory, or one GPU's copies."""
        drive, gpu = flows[0]
        if gpu and not drive:
            return [copy_rate(self.accels[gpu], self.seconds / 3)]
        if not gpu:
            return self._into_memory([flow.drive for flow in flows if flow.drive])
        busy = {flow.drive for flow in flows}
        for flow in [x for x in self._open if x.drive in busy and x not in flows]:
            self._open.pop(flow).close()
        for flow in flows:
            if flow not in self._open and flow.drive and flow.gpu:
                self._open[flow] = self._make(flow.drive, flow.gpu)
        return self._move([self._open[flow] for flow in flows])

    def job(self, mode: str) -> Job:
        size, threads = (128 << 10, 1) if self.layout.emulated else (1 << 20, 8)
        return Job(mode, size, threads, verify=True)

    def _into_memory(self, drives: Sequence[Device]) -> list[float]:
        with ExitStack() as stack:
            loads = [stack.enter_context(Load(self.job("cpu"), self.targets[x])) for x in drives]
            return self._run(loads)

    def _run(self, loads: Sequence[Load]) -> list[float]:
        if self.layout.emulated:  # or drives on one node would seem to slow each other
            for load in loads:
                load.cpus = os.sched_getaffinity(0)
        return [result.reads.mib_s for result in run_together(loads, self.seconds)]

    def close(self) -> None:
        with ExitStack() as closing:
            while self._open:
                closing.enter_context(self._open.popitem()[1])


class LoadRig(Rig[Load]):
    """Pairs are staged through host memory, or with `files`, read by that GDS library."""

    files: Files | None = None

    def _make(self, drive: Device, gpu: Device) -> Load:
        job = self.job("direct" if self.files else "staged")
        return Load(job, self.targets[drive], self.accels[gpu], self.files)

    def _move(self, movers: Sequence[Load]) -> list[float]:
        return self._run(movers)
