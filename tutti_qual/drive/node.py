"""A drive's /dev/ssnvmeN: whose it is, and what may be done to it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_native.snvme import Control, Device, abi
from tutti_qual.drive import module
from tutti_qual.drive.device import DriveView, TargetDevice
from tutti_qual.drive.journal import Journal, recorded_drives
from tutti_qual.drive.locks import mutex
from tutti_qual.drive.permissions import leave_for_root, permissions_of, set_permissions
from tutti_qual.errors import NotApplicableError
from tutti_qual.host import processes
from tutti_qual.host.drives import SNVME_DRIVER, nvme_functions

NODE_LIMIT = 8


@dataclass(frozen=True)
class Rules:
    """How far a module other than ours is trusted. Tutti's has the defects named below."""

    disposable: bool = False
    in_vm: bool = False

    @property
    def trusting(self) -> bool:
        return self.disposable or self.in_vm or module.is_ours()

    @property
    def tidy(self) -> bool:
        """Whether nodes go when no test asks. In a guest that only risks a crash, for nothing."""
        return module.is_ours() or (self.disposable and not self.in_vm)

    def require_removal(self) -> None:
        if not self.trusting:
            raise NotApplicableError(
                "this snvme is not ours, and Tutti's corrupts kernel memory when a node is "
                "removed. Run this test with --vm, or mark the host disposable."
            )

    def require_room(self, promised: int = 0) -> None:
        if not self.trusting and len(module.nodes()) + promised >= NODE_LIMIT:
            raise SetupError(
                f"other drives have snvme's {NODE_LIMIT} nodes, and Tutti's module overruns a "
                "table with a ninth. Qualify this drive with --via stock, or reboot the host to "
                "clear the nodes and name it with --tgt."
            )

    def require_place(self, bdf: Bdf, targets: Sequence[Bdf]) -> None:
        """Room goes to the targets that are listed first, whichever of them asks first."""
        if self.trusting or bdf.driver() == SNVME_DRIVER:
            return
        with mutex("nodes", "another run to make its node"):
            present = module.nodes()
            served = {owner for node, owner in recorded_nodes().items() if node in present}
            if bdf not in served:
                self.require_room(len({*takewhile(bdf.__ne__, targets)} - served))

    def require_no_bystander(self, bdf: Bdf) -> None:
        """Nothing tells which drive a node is for, so a node we do not know may be anyone's."""
        if self.trusting:
            return
        known = recorded_nodes()
        owners = {known.get(node) for node in module.nodes()}
        for other in nvme_functions():
            if other != bdf and other.driver() is None and owners & {other, None}:
                raise SetupError(
                    f"{other} has no driver and may have an snvme node, and Tutti's module would "
                    f"bind it along with {bdf}. Give it a driver: `tutti-qual recover {other}`."
                )


def recorded_nodes() -> dict[int, Bdf]:
    """The drives of the nodes that runs made, by inode."""
    entries = {bdf: Journal(bdf).get("node") or {} for bdf in recorded_drives()}
    return {entry["inode"]: bdf for bdf, entry in entries.items() if "inode" in entry}


def node_openers(minors: list[int]) -> list[processes.Holder]:
    return module.other_openers([f"{abi.NODE_PREFIX}{minor}" for minor in minors])


def strangers_have_nodes() -> bool:
    """Whether there is a node that no run made, or may be making at this moment."""
    unknown = set(module.nodes())
    for bdf in recorded_drives():
        entry = Journal(bdf).get("node") or {}
        unknown = (unknown - {entry.get("inode")}) & set(entry.get("others", unknown))
    return not unknown.isdisjoint(module.nodes())


class TargetNode:
    """The node of one drive.

    CREATE does not say whether it made the node. So the journal first lists the nodes that
    were there, and a node is ours if it is not among them.
    """

    def __init__(self, bdf: Bdf, journal: Journal, rules: Rules) -> None:
        self.bdf = bdf
        self._journal, self._rules = journal, rules
        self._borrowed: int | None = None  # the inode of a node that someone else made
        self._opened: list[Device] = []
        self.opens = 0
        self.view = DriveView(bdf)

    @property
    def _entry(self) -> dict[str, object]:
        return self._journal.get("node") or {}

    def _own_minor(self) -> int | None:
        number = self._entry.get("inode")
        return module.nodes().get(number) if isinstance(number, int) else None

    @property
    def minor(self) -> int:
        """N of /dev/ssnvmeN. The node is made if there is none."""
        return self.ensure()

    def ensure(self) -> int:
        minor = self.known_minor()
        if minor is None:
            return self.create()
        if "permissions" in self._entry:
            self._use_again(minor)
        return minor

    def _use_again(self, minor: int) -> None:
        """A node that a run left is tested as the module made it: our mode would mask a defect."""
        entry = dict(self._journal.get("node"))
        set_permissions(f"{abi.NODE_PREFIX}{minor}", entry.pop("permissions"))
        entry.pop("left", None)
        self._journal.note("node", entry)

    def known_minor(self) -> int | None:
        minor = self._own_minor()
        return module.nodes().get(self._borrowed) if minor is None and self._borrowed else minor

    @property
    def path(self) -> str:
        return f"{abi.NODE_PREFIX}{self.minor}"

    @property
    def ours(self) -> bool:
        """A run made it, and nobody else has begun to use it since."""
        minor = self.minor
        if minor == self._own_minor() and "driver" not in self._journal and self._taken_up(minor):
            self._borrowed = module.inode(self.path)
            self._journal.drop("node")
        return minor == self._own_minor()

    def _taken_up(self, minor: int) -> bool:
        if self.bdf.driver() == SNVME_DRIVER:
            return True
        return not all(holder.descends_from(os.getpid()) for holder in node_openers([minor]))

    @property
    def removable(self) -> bool:
        return self.ours and self._rules.trusting

    def require_ours(self) -> None:
        if not self.ours:
            raise NotApplicableError(
                f"someone else made or uses {self.path}, so it is neither capped nor removed."
            )

    def require_removable(self) -> None:
        self.require_ours()
        self._rules.require_removal()

    def open(self) -> Device:
        """A new open file of the node, closed when the test ends."""
        self.opens += 1
        self._opened.append(TargetDevice(self.minor, self.view))
        return self._opened[-1]

    def close_devices(self) -> None:
        while self._opened:
            self._opened.pop().close()

    def create(self) -> int:
        """Send CREATE, and return the minor."""
        with mutex("nodes", "another run to make its node"), Control() as control:
            known = self._own_minor() is not None or self._borrowed in module.nodes()
            # A drive that snvme serves has its node, so asking for it makes no ninth.
            if not known and self.bdf.driver() != SNVME_DRIVER:
                self._rules.require_room()
            if not known:
                self.expect_changes()
            minor = control.create(self.bdf)
            self._identify(module.inode(f"{abi.NODE_PREFIX}{minor}"))
        return minor

    def expect_changes(self) -> None:
        """Record that whichever node this drive has from now on is ours, unless it is there now."""
        own = self._entry.get("inode")
        if "others" not in self._entry:
            others = sorted(number for number in module.nodes() if number != own)
            self._note({**self._entry, "others": others})

    def end_changes(self) -> None:
        """Learn which node the drive has now, so that no later one passes for ours."""
        if "others" in self._entry:
            if (minor := self.recorded_minor()) is None:
                self._journal.drop("node")
            else:
                kept = {key: self._entry[key] for key in ("tidy", "module")}
                number = module.inode(f"{abi.NODE_PREFIX}{minor}")
                self._journal.note("node", {**kept, "inode": number})

    def _note(self, entry: dict[str, object]) -> None:
        facts = {"tidy": self._rules.tidy, "module": module.inode(module.SYSFS)}
        self._journal.note("node", {**entry, **facts})

    def _identify(self, number: int | None) -> None:
        others = self._entry.get("others")
        if not isinstance(others, list):
            return
        if number in others:
            self._borrowed = number
            self._journal.drop("node")
        else:
            self.adopt(number)

    def adopt(self, number: int | None) -> None:
        self._note({"inode": number})

    def remove(self, *, keep_inode: bool = True) -> None:
        """Send REMOVE, where the rules allow it. See `module.keep_inodes`."""
        self._rules.require_removal()
        if module.nodes():  # if there is none, asking whose it is would make one
            self.require_ours()
            module.keep_inodes([self.minor] if keep_inode else [])
            with Control() as control:
                control.remove(self.bdf)
        if "others" in self._entry:
            self._journal.note("node", {k: v for k, v in self._entry.items() if k != "inode"})
        else:
            self._journal.drop("node")

    def recorded_minor(self) -> int | None:
        """The minor of the node that a run made for this drive, if that is still there."""
        minor, others = self._own_minor(), self._entry.get("others")
        if minor is None and isinstance(others, list) and module.nodes().keys() - set(others):
            self.create()
            return self._own_minor()
        return minor

    def release(self) -> list[str]:
        """Remove the node if it is ours, idle and safe to remove. Says what it did or left."""
        self.close_devices()
        self.end_changes()
        minor = self._own_minor()
        if minor is None:
            self._journal.drop("node")
            return []
        path = f"{abi.NODE_PREFIX}{minor}"
        if self.bdf.driver() == SNVME_DRIVER or node_openers([minor]):
            self._journal.drop("node")
            return [f"left {path} for {self.bdf}, because someone else has begun to use it"]
        if not self._entry["tidy"]:
            with Device(minor) as device:
                device.set_kernel_ioq_cap(0)
            left = {"permissions": permissions_of(path), **self._entry, "left": True}
            self._journal.note("node", left)
            leave_for_root(path)
            return [
                f"left {path} for {self.bdf}, open to root only and to be used again: this snvme "
                "is not ours, and removing a node from Tutti's corrupts kernel memory"
            ]
        module.keep_inodes([minor])
        with Control() as control:
            control.remove(self.bdf)
        self._journal.drop("node")
        return [f"removed {path}"]
