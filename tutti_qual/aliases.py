"""Names that earlier releases had, and where each is now.

A row is `module`, `module:name` or `module:Class.attribute`, relative to `tutti_qual`. A package's
row covers the modules in it that have no row of their own. On the left of a `:name` row stands the
module's present path, so that the row holds under each of that module's paths.
"""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

ALIASES = {
    "fixtures.drive": "drive",
    "fixtures.drive.errors": "errors",
    "fixtures.drive.station": "drive.session",
    "fixtures.placement": "host.placement",
    "suites.common.addresses": "access.addresses",
    "suites.destructive.ladder.rig": "suites.destructive.ladder.round_trips",
    "suites.destructive.performance.rig": "access.snvme",
    "suites.destructive.scratch": "access.spans",
    "access.snvme:EMULATED_NAP": "access.timed:EMULATED_NAP",
    "access.snvme:MAX_THREADS": "access.timed:MAX_THREADS",
    "access.snvme:Rig": "access.snvme:SnvmeTimedIo",
    "access.snvme:measure": "access.timed:measure",
    "drive.host:SharedHost.floor": "drive.host:SharedHost.lock",
    "drive.locks:Floor": "drive.locks:HostLock",
    "drive.locks:HostLock.step_off": "drive.locks:HostLock.release",
    "drive.session:Station": "drive.session:DriveSession",
    "drive.target:GuardedDrive.spoil": "drive.target:GuardedDrive.allow_raw_changes",
    "fixtures.completions:PROBE_SECONDS": "drive.completions:PROBE_SECONDS",
    "fixtures.completions:is_starved": "drive.completions:is_starved",
    "fixtures.drives:controller": "fixtures.access:controller",
    "host.placement:near_cpus": "fixtures.access:near_cpus",
    "host.placement:pcie_route": "fixtures.access:pcie_route",
    "fixtures.gds:GdsHost": "host.gds:GdsHost",
    "fixtures.gds:temporary_scratch": "host.gds:temporary_scratch",
    "fixtures.gpu:Place": "host.gpus:Place",
    "fixtures.gpu:UnusableGpuError": "host.gpus:UnusableGpuError",
    "fixtures.drives:STATION": "runner.state:DRIVE_SESSION",
    "suites.destructive.ladder.round_trips:Rig": "suites.destructive.ladder.round_trips:RoundTrips",
    "fixtures.drive.kernel_log": "host.kernel_log",
    "fixtures.hosts": "inventory.hosts",
    "fixtures.ids": "runner.ids",
    "fixtures.measurement_names": "runner.measurement_names",
    "fixtures.module_build": "toolchain.module_build",
    "fixtures.provision": "provision",
    "fixtures.remote": "runner.remote",
    "fixtures.supervisor": "runner",
    "fixtures.supervisor.lane": "runner.backlog",
    "runner.backlog:Lane": "runner.backlog:Backlog",
    "fixtures.vm": "vm",
    "fixtures.vm.archive": "toolchain.archive",
    "inventory.discovery": "host.discovery",
    "inventory.doctor": "host.doctor",
    "inventory.drives": "host.drives",
    "inventory.fabric": "host.fabric",
    "inventory.machine": "host.machine",
    "inventory.processes": "host.processes",
    "inventory.topology": "host.topology",
    "inventory.usage": "host.usage",
    "suites.contract.port.build": "portcheck.build",
    "suites.contract.port.checkout": "portcheck.checkout",
    "suites.contract.port.cmake": "portcheck.cmake",
    "suites.contract.port.criteria": "portcheck.criteria",
    "suites.contract.port.ctest": "portcheck.ctest",
    "suites.contract.port.device": "portcheck.device",
    "suites.contract.port.selector": "portcheck.selector",
    "suites.contract.port.shims": "portcheck.shims",
    "suites.contract.port.uapi": "portcheck.uapi",
    "fixtures.markers:needs_target": "runner.marks:needs_target",
    "fixtures.markers:rung": "runner.marks:rung",
    "fixtures.markers:suite_of": "runner.marks:suite_of",
    "fixtures.options:PARALLEL_TARGETS": "runner.state:PARALLEL_TARGETS",
    "fixtures.options:TEST_SECONDS": "runner.state:TEST_SECONDS",
    "fixtures.preflight:record_findings": "host.doctor.preflight:record_findings",
    "portcheck.checkout:Cases": "portcheck.cases:Cases",
    "portcheck.checkout:Request": "portcheck.cases:Request",
    "portcheck.checkout:by_id": "portcheck.cases:by_id",
    "portcheck.checkout:checkout_of": "portcheck.cases:checkout_of",
    "portcheck.checkout:for_profiles": "portcheck.cases:for_profiles",
    "portcheck.checkout:for_tree": "portcheck.cases:for_tree",
    "reports.publish:EMULATED_MEANING": "reports.facts:EMULATED_MEANING",
    "runner.display:headline": "runner.summary:host_line",
    "runner.ids:PACKAGES_DIR": "paths:PACKAGES_DIR",
}
_ROOT = "tutti_qual."


def _present_path(old: str) -> str | None:
    parts = old.split(".")
    for length in range(len(parts), 0, -1):
        if new := ALIASES.get(".".join(parts[:length])):
            return ".".join([_ROOT + new, *parts[length:]])
    return None


def _resolve(new: str) -> object:
    path, _, name = new.partition(":")
    return getattr(importlib.import_module(_ROOT + path), name)


def _old_names(module: str) -> dict[str, str]:
    rows = ((*old.partition(":"), new) for old, new in ALIASES.items())
    return {name: new for path, _, name, new in rows if name and _ROOT + path == module}


class Renamed:
    """A class's attribute under its old name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> object:
        return getattr(owner if instance is None else instance, self.name)

    def __set__(self, instance: object, value: object) -> None:
        setattr(instance, self.name, value)


def _add_names(module: ModuleType) -> None:
    names = _old_names(module.__name__)

    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return _resolve(names[name])

    vars(module)["__getattr__"] = find
    for old, new in names.items():
        owner, dot, attribute = old.partition(".")
        if dot:
            setattr(getattr(module, owner), attribute, Renamed(new.rpartition(".")[2]))


class _Moved(importlib.abc.Loader):
    """Gives the present module under its old path, so that both share one state."""

    def __init__(self, path: str) -> None:
        self._path = path

    def exec_module(self, module: ModuleType) -> None:
        present = importlib.import_module(self._path)
        if hasattr(present, "__path__"):  # an old package stays, to find its old modules
            vars(module)["__getattr__"] = partial(getattr, present)
        else:
            sys.modules[module.__name__] = present


class _WithOldNames(importlib.abc.Loader):
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._loader = spec, spec.loader

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _add_names(module)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_ROOT):
            return None
        if present := _present_path(fullname.removeprefix(_ROOT)):
            found = importlib.util.find_spec(present)
            is_package = found is not None and found.submodule_search_locations is not None
            return found and ModuleSpec(fullname, _Moved(present), is_package=is_package)
        for finder in sys.meta_path if _old_names(fullname) else ():
            if finder is not self and (spec := finder.find_spec(fullname, path, target)):
                spec.loader = _WithOldNames(spec)
                return spec
        return None


def install() -> None:
    """Call it again under pytest, which puts a finder of its own first when it starts."""
    sys.meta_path[:] = [_Finder(), *(x for x in sys.meta_path if not isinstance(x, _Finder))]
    for name in {_ROOT + old.partition(":")[0] for old in ALIASES if ":" in old} & {*sys.modules}:
        _add_names(sys.modules[name])
