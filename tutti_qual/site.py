"""What the tests on one worker are told about where they run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tutti_native.pci import Bdf
from tutti_qual.inventory.model import Host, Target


@dataclass(frozen=True)
class Site:
    # The inventory entry, with the command line's overrides applied. A `--tgt` that no
    # inventory lists is among its targets with no serial and `scratch` false.
    host: Host
    # The one target that this worker's `safe` and `destructive` tests address.
    target: Target | None = None
    # True only inside a guest that this run started. Its drives are scratch targets.
    in_vm: bool = False
    # Whether the guest's QEMU could hide shadow doorbells from the drives that should lack them.
    shadow_doorbells_hidden: bool = True
    run_id: str = ""  # the same for every worker of a run
    allow_destructive: bool = False
    kernel_ioq_cap: int | None = None  # SNVME_TEST_KERNEL_IOQ_CAP
    # Over all selected hosts, so that every worker collects the same tests.
    gpu_indexes: tuple[int, ...] = ()
    accel: str | None = None
    rounds: int = 4
    seed: int = 0
    soak_seconds: float = 0
    primitives: Path | None = None
    tutti_src: Path | None = None
    tutti_build: Path | None = None
    tutti_tests: tuple[str, ...] = ()  # ctest cases labelled `hardware` that may run
    levels: tuple[str, ...] = ()  # those that --level asks for
    entry: Host | None = None  # `host` before --tgt and --gpu narrowed it
    via: tuple[str, ...] = ("snvme",)  # over all selected hosts, like `gpu_indexes`
    round_seconds: float = 0  # of a test of steady state
    together: tuple[Bdf, ...] = ()  # the targets that may be under test at the same time
    unfit: tuple[Bdf, ...] = ()  # those that a failure or a dead worker has closed to writes
    # By drive and stage, the pages that this run's earlier workers read. See HealthWatch.
    earlier_logs: Mapping[str, Mapping[str, Mapping[str, bytes]]] = field(default_factory=dict)
    targets_found: bool = False  # no one named them, so they are only read, through their driver
