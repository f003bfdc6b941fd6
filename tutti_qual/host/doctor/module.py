"""The snvme files that a run would load, and the snvme that is loaded now."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path

from tutti_native.errors import QualError
from tutti_native.process import run
from tutti_qual.host.doctor.finding import Finding, Scope, ok, problem, unknown, warning
from tutti_qual.host.machine import (
    Machine,
    link_target,
    list_names,
    read_bytes,
    read_int,
    read_text,
)
from tutti_qual.inventory.model import built_modules

_NODE = re.compile(r"/dev/(snvm_control|s?snvme[0-9]\w*)")
_RELOAD = "stop its users and `rmmod snvme` (then snvme_core, if loaded); a run loads the new one"


def module_files(scope: Scope) -> list[Path]:
    folder = scope.host.module.dir
    return sorted(built_modules(folder).glob("snvme*.ko")) if folder else []


def is_signed(file: Path) -> bool:
    return (read_bytes(file) or b"").endswith(b"~Module signature appended~\n")


def _modinfo(file: Path, field: str) -> str:
    try:
        return run(["modinfo", "-F", field, file.absolute()], timeout=60).stdout.strip()
    except QualError:
        return ""


def vermagic(scope: Scope) -> Iterator[Finding]:
    folder, release = scope.host.module.dir, scope.machine.release
    if folder is None:
        return
    files = module_files(scope)
    if built_modules(folder) / "snvme.ko" not in files:
        yield problem(
            f"{folder} holds no snvme.ko",
            "name the folder with the .ko files, which in a Tutti build is build/module",
        )
    for file in files:
        built_for = _modinfo(file, "vermagic").partition(" ")[0]
        if not built_for:
            yield unknown("modinfo gave no vermagic", "install kmod, and check the file", file.name)
        elif built_for != release:
            yield problem(
                f"it was built for {built_for}, and {release} is running",
                f"rebuild it against /lib/modules/{release}/build",
                file.name,
            )
        else:
            yield ok(f"it was built for the running {release}", file.name)


def loaded(scope: Scope) -> Iterator[Finding]:
    machine = scope.machine
    if list_names(machine / "sys/module") is None:
        yield unknown("/sys/module cannot be read", "mount /sys")
    elif machine.has_module("snvme"):
        version = read_text(machine / "sys/module/snvme/version") or "of no stated version"
        core = ", with snvme_core" if machine.has_module("snvme_core") else ""
        yield ok(f"snvme {version} is loaded{core}; a run qualifies it as found")
        yield _control_node(machine)
    elif machine.has_module("snvme_core"):
        yield warning(
            "snvme_core is loaded and snvme is not, as happens when snvme finds no GPU driver",
            "read the peer memory finding and `dmesg`, then `rmmod snvme_core`",
        )
    else:
        yield warning(
            "snvme is not loaded",
            "nothing for tutti-qual, which loads it for a run; "
            "for Tutti itself, insmod snvme-core.ko and then snvme.ko",
        )


def _control_node(machine: Machine) -> Finding:
    node = "/dev/snvm_control"
    try:
        mode = (machine / node[1:]).stat().st_mode
    except FileNotFoundError:
        return problem("it is missing", "mount devtmpfs, or pass the node to the container", node)
    if not stat.S_ISCHR(mode):
        return problem("it is not a character device", "remove it, and load snvme again", node)
    if stat.S_IMODE(mode) != 0o666:
        return warning(
            f"its mode is {stat.S_IMODE(mode):04o}, and Tutti expects 0666",
            f"`chmod 666 {node}`, if every user may bind drives",
            node,
        )
    return ok("it is there, with mode 0666", node)


def current(scope: Scope) -> Iterator[Finding]:
    files = module_files(scope)
    if scope.machine.has_module("snvme") and not files:
        yield unknown(
            "no build was named to compare the loaded snvme with", "pass its --module-dir"
        )
    for file in files:
        name = file.stem.replace("-", "_")
        if not scope.machine.has_module(name):
            continue
        same = _is_same_build(scope.machine / f"sys/module/{name}", file)
        if same is None:
            yield unknown("there is no build id or srcversion to compare", _RELOAD, name)
        elif same:
            yield ok(f"the loaded module is this build of {file.name}", name)
        else:
            yield problem(
                f"the loaded module is not {file}; a stale one answers valid ioctls with ENOTTY "
                "or EINVAL",
                _RELOAD,
                name,
            )


def _is_same_build(module: Path, file: Path) -> bool | None:
    note, image = read_bytes(module / "notes/.note.gnu.build-id"), read_bytes(file)
    if note and image:
        return note in image
    in_kernel, on_disk = read_text(module / "srcversion"), _modinfo(file, "srcversion")
    return in_kernel == on_disk if in_kernel and on_disk else None


def holders(scope: Scope) -> Iterator[Finding]:
    if not scope.machine.has_module("snvme"):
        return
    count = read_int(scope.machine / "sys/module/snvme/refcnt")
    if count is None:
        yield unknown("snvme's reference count cannot be read", "look at `lsmod`")
    elif count == 0:
        yield ok("nothing holds snvme")
    else:
        who = ", ".join(sorted(_holders(scope.machine))) or "a holder that cannot be seen from here"
        yield warning(
            f"snvme has {count} references and cannot be unloaded: {who}",
            "stop those processes and unmount those disks first, or qualify it as it is",
        )


def _holders(machine: Machine) -> set[str]:
    found = set()
    for line in (read_text(machine / "proc/self/mounts") or "").splitlines():
        source, mountpoint = line.split(" ")[:2]
        if _NODE.fullmatch(source):
            found.add(f"{source} is mounted on {mountpoint}")
    for pid in filter(str.isdigit, list_names(machine / "proc") or []):
        process = machine / f"proc/{pid}"
        # A mapping of BAR0 outlives its descriptor.
        paths = [link_target(process / "fd" / fd) or "" for fd in list_names(process / "fd") or []]
        for node in _NODE.finditer("\n".join([*paths, read_text(process / "maps") or ""])):
            found.add(f"process {pid} ({read_text(process / 'comm')}) holds {node[0]}")
    return found
