"""What all runs on a host share: the module, its parameters and huge pages.

Each change is in the host's journal, and the last run to leave undoes them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tutti_native.cache import digest
from tutti_native.snvme import abi
from tutti_qual.drive import module
from tutti_qual.drive.journal import Journal
from tutti_qual.drive.locks import HostLock, Lock, mutex
from tutti_qual.drive.node import strangers_have_nodes
from tutti_qual.drive.permissions import leave_for_root, permissions_of, set_permissions
from tutti_qual.errors import RestoreError
from tutti_qual.host.drives import SNVME_DRIVER, attribute, nvme_functions
from tutti_qual.inventory.model import Module

HUGE_POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


@contextmanager
def host_state() -> Iterator[Journal]:
    """The host's journal, locked."""
    with mutex("state", "another run to finish loading or unloading snvme"):
        yield Journal()


def huge_pages(count: str = "nr") -> int:
    """The pool's `nr` or `free` 2 MiB pages."""
    return int(attribute(HUGE_POOL / f"{count}_hugepages") or 0)


class SharedHost:
    """This process's part in the host."""

    def __init__(self, wanted: Module | None = None) -> None:
        self.wanted = wanted or Module()
        self.lock = HostLock()
        self.managed = False  # a run loaded this snvme, just as we would have
        self.owns_huge_pool = False  # it was empty before any run
        self._users, self._binding = Lock("users"), Lock("binding")
        self._binding_kept = self._kept_past_bind = False
        self.usual_depth: int | None = None  # for a bind that names none, if not the module's
        self._instance: int | None = None
        self._request = ""
        self._reserved = 0
        with host_state():
            self._users.take(shared=True)

    def has_company(self) -> bool:
        return self._users.held_by_others()

    def module_is_ready(self) -> bool:
        return self._instance is not None and self._instance == module.inode(module.SYSFS)

    def ensure_module(self) -> None:
        """Load the wanted snvme. One that is loaded must be it, if any was asked for."""
        if self.module_is_ready():
            return
        with host_state() as journal:
            if module.is_loaded() and not loaded_by_a_run(journal):
                self._require_as_asked()
                self.managed, self._instance = False, module.inode(module.SYSFS)
                return
        folder = module.module_folder(self.wanted.dir)  # may compile, so not under the lock
        self._request = _fingerprint(folder, self.wanted)
        with host_state() as journal:
            if not self.has_wanted_module() and not self.has_company():
                _unload(journal)
            if not self.has_wanted_module():
                self._require_as_asked()
            if not module.is_loaded():
                self._load(journal, folder, self.wanted)
            _reopen_control(journal)
            self.managed = self.has_wanted_module()
            self._instance = module.inode(module.SYSFS)

    def _require_as_asked(self) -> None:
        folder = self.wanted.dir and module.module_folder(self.wanted.dir)
        module.require_loaded_as_asked(folder, self.wanted.params)

    def has_wanted_module(self) -> bool:
        journal = Journal()
        return loaded_by_a_run(journal) and journal.get("module")["request"] == self._request

    def load_instead(self, other: Module) -> None:
        """Load with other parameters, for a test that has the host alone and has unloaded snvme."""
        folder = module.module_folder(other.dir)
        with host_state() as journal:
            self._load(journal, folder, other)
        self._instance = module.inode(module.SYSFS)

    def _load(self, journal: Journal, folder: Path, wanted: Module) -> None:
        earlier = (journal.get("module") or {}).get("names", [])
        names = sorted({*earlier, *module.missing_modules(folder)})
        entry = {"names": names, "request": _fingerprint(folder, wanted)}
        journal.drop("parameters")
        journal.note("module", entry)
        try:
            module.load_module(folder, wanted.params)
        except Exception:
            _unload(journal)
            raise
        journal.note("module", {**entry, "instance": module.inode(module.SYSFS)})

    def reserve_huge_pages(self, count: int) -> None:
        """Grow the pool so that this process has added `count` pages, as far as memory allows."""
        if count <= self._reserved or not HUGE_POOL.exists():
            return
        with host_state() as journal:
            now, more = huge_pages(), count - self._reserved
            entry = journal.get("huge pages") or {"before": now, "added": 0}
            journal.note("huge pages", {**entry, "added": entry["added"] + more})
            (HUGE_POOL / "nr_hugepages").write_text(str(now + more))
            journal.note("huge pages", {**entry, "added": entry["added"] + huge_pages() - now})
        self._reserved, self.owns_huge_pool = count, entry["before"] == 0

    def keep_binding_lock(self, *, past_bind: bool = True) -> None:
        """Keep every other worker from binding until `release_binding_lock`, or `end_bind`."""
        if not self._binding_kept:
            self._await_binding_lock(shared=False)
            self._binding_kept = True
        self._kept_past_bind |= past_bind

    def end_bind(self) -> None:
        """The drive is bound, and its test may go on for hours."""
        if not self._kept_past_bind:
            self.release_binding_lock()

    def release_binding_lock(self) -> None:
        if self._binding_kept:
            try:
                restore_parameters()
            finally:
                self._binding.release()
                self._binding_kept = self._kept_past_bind = False

    def _await_binding_lock(self, *, shared: bool) -> None:
        self._binding.wait("another run to finish binding its drive", shared=shared, timeout=240)
        # Parameters change only under this lock, so any on record are a dead run's.
        restore_parameters()

    @contextmanager
    def binding(self, depth: int | None) -> Iterator[None]:
        """Hold `io_queue_depth`, which is module-wide, at `depth` or steady across one bind."""
        kept, depth = self._binding_kept, self.usual_depth if depth is None else depth
        if not kept:
            self._await_binding_lock(shared=depth is None)
        before = module.parameter("io_queue_depth")
        try:
            if depth is not None:
                _change_parameter("io_queue_depth", depth)
            yield
        finally:
            if not kept:
                restore_parameters()
                self._binding.release()
            elif depth is not None:
                module.write_parameter("io_queue_depth", before)

    def set_parameter(self, name: str, value: object) -> None:
        """Change a parameter until `release_binding_lock`."""
        self.keep_binding_lock()
        _change_parameter(name, value)

    def leave(self) -> list[str]:
        """Stop using the host. The last to do so restores it, and says what it did or left."""
        try:
            self.release_binding_lock()
            with host_state() as journal:
                self._users.release()
                if self.has_company():
                    return []
                return _restore_parameters(journal) + _shrink_pool(journal) + _unload(journal)
        finally:
            for lock in (self._users, self._binding, self.lock):
                lock.close()


def _fingerprint(folder: Path, wanted: Module) -> str:
    stamps = [f"{file} {file.stat().st_mtime_ns}" for file in sorted(folder.glob("snvme*.ko"))]
    return digest(*stamps, repr(sorted(wanted.params.items())))


def loaded_by_a_run(journal: Journal) -> bool:
    entry, instance = journal.get("module"), module.inode(module.SYSFS)
    return bool(entry and instance) and entry.get("instance", instance) == instance


def _change_parameter(name: str, value: object) -> None:
    with host_state() as journal:
        journal.note(
            "parameters", {name: module.parameter(name), **(journal.get("parameters") or {})}
        )
    module.write_parameter(name, value)


def restore_parameters() -> None:
    if "parameters" in Journal():
        with host_state() as journal:
            _restore_parameters(journal)


def _restore_parameters(journal: Journal) -> list[str]:
    saved = (journal.get("parameters") or {}) if loaded_by_a_run(journal) else {}
    for name, value in saved.items():
        module.write_parameter(name, value)
    journal.drop("parameters")
    return [f"set {name} back to {value}" for name, value in saved.items()]


def _unload(journal: Journal) -> list[str]:
    """Unload what a run loaded, unless that would take a node or a drive with it."""
    names = (journal.get("module") or {}).get("names", [])
    if module.is_loaded() and not loaded_by_a_run(journal):
        names = []
    elif module.nodes() or any(bdf.driver() == SNVME_DRIVER for bdf in nvme_functions()):
        paths = ", ".join(f"/dev/ssnvme{minor}" for minor in sorted(module.nodes().values()))
        why = f"left snvme loaded, because unloading would remove {paths or 'a bound drive'}"
        return [why + _close_control(journal)]
    loaded = [name for name in names if module.is_loaded(name)]  # snvme sorts before its core
    try:
        for name in loaded:
            module.unload_when_idle(name)
    except BlockingIOError:
        if users := module.other_openers([abi.CONTROL_PATH]):
            return [f"left snvme loaded for {users[0]}. Run `tutti-qual recover` later"]
        raise RestoreError(
            f"snvme cannot be unloaded: it has {module.refcount()} references, although it has no "
            "node. Run `tutti-qual recover`; if that fails too, the module leaks, so reboot."
        ) from None
    journal.drop("module")
    return [f"unloaded {name}" for name in loaded]


def _close_control(journal: Journal) -> str:
    """Keep other users from a module that is still loaded only for the nodes that runs left."""
    if module.is_ours() or not module.nodes() or strangers_have_nodes():
        return ""
    saved = {"permissions": permissions_of(abi.CONTROL_PATH), **journal.get("module")}
    journal.note("module", saved)
    leave_for_root(abi.CONTROL_PATH)
    return f"; {abi.CONTROL_PATH} is open to root only until it is loaded again"


def _reopen_control(journal: Journal) -> None:
    if loaded_by_a_run(journal) and "permissions" in (entry := dict(journal.get("module"))):
        set_permissions(abi.CONTROL_PATH, entry.pop("permissions"))
        journal.note("module", entry)


def _shrink_pool(journal: Journal) -> list[str]:
    entry, now = journal.get("huge pages"), huge_pages()
    # Pages that someone else has added since are theirs to keep.
    size = min(now, max(entry["before"], now - entry["added"])) if entry else now
    if size != now:
        (HUGE_POOL / "nr_hugepages").write_text(str(size))
    journal.drop("huge pages")
    return [f"gave back {now - size} huge pages"] if size != now else []
