"""What each key of an inventory may hold, and the rules between keys."""

import os
import re
from pathlib import Path
from typing import Any

from tutti_native.accel.vendors import VENDORS
from tutti_native.pci import AddressError, Bdf
from tutti_qual.inventory import fields, fleet
from tutti_qual.inventory.document import Node
from tutti_qual.inventory.fields import Reader, boolean, choice, integer, shown
from tutti_qual.inventory.limits import read_limits
from tutti_qual.inventory.model import Gpu, Host, Module, Target, Waiver, WaiverEntry
from tutti_qual.inventory.source import Problem
from tutti_qual.inventory.vm_schema import read_vm

# A host's name becomes a folder beside these files, and `--host all` means every host.
_RESERVED_NAMES = ("all", "verdict.json", "index.html", "junit.xml", "measurements.csv")
_HOST_NAME = re.compile(r"[^\W_][\w.+@-]{0,62}")
_USER = r"(?:\w[\w.@-]*@)?"
_SSH = re.compile(
    rf"{_USER}(?:\w[\w.-]*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]+)"
    rf"|ssh://{_USER}(?:\w[\w.-]*|\[[0-9a-f:.]+\])(?::[0-9]{{1,5}})?",
    re.ASCII | re.IGNORECASE,
)
_PARAM_NAME = re.compile(r"[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)
_PARAM_VALUE = re.compile(r"[^\s\"']+")
# Older kernels read neither "true" nor "false", and every parameter type reads 1 and 0.
_PARAM_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def is_host_name(name: str) -> bool:
    return bool(_HOST_NAME.fullmatch(name)) and name.lower() not in _RESERVED_NAMES


def is_destination(text: str) -> bool:
    return len(text) <= 320 and bool(_SSH.fullmatch(text))


def check_host_name(name: str, line: int) -> None:
    if not is_host_name(name):
        raise Problem(
            line,
            f"{shown(name)} cannot be a host name, which also names its report folder. Use up to "
            "63 letters, digits and . _ + @ -, starting with a letter or digit, "
            f"and none of: {', '.join(_RESERVED_NAMES)}.",
        )


def read_host(name: str, node: Node, folder: Path) -> Host:
    """One entry under `hosts`. Relative paths start from `folder`."""
    check_host_name(name, node.key_line)
    entries = {
        key: fleet.named(child, name) if key in fleet.NAMED_KEYS else child
        for key, child in fields.mapping(node, f"host {name}").items()
    }
    path = _path(None if "ssh" in entries and not entries["ssh"].is_empty else folder)
    readers: dict[str, Reader[Any]] = {
        "ssh": _ssh,
        "vm": lambda child, key: read_vm(child, key, path),
        "disposable": boolean,
        "module": lambda child, key: Module(
            **fields.record(child, key, {"dir": path, "params": _params})
        ),
        "gpus": _gpus,
        "gds_dir": lambda child, key: [
            path(each, key) for each in (child.value if isinstance(child.value, list) else [child])
        ],
        "gds_accept_compat": boolean,
        "targets": _targets,
        "new_drives": boolean,
        "limits": read_limits,
        "waivers": read_waivers,
        "tags": fleet.read_tags,
        "via": fleet.read_via,
        "expect": fleet.read_expect,
        "vars": fleet.read_vars,
    }
    values = fields.record(Node(entries, node.line), f"host {name}", readers, ("ssh", "vm"))
    folders = values.pop("gds_dir", ())
    host = Host(name, **values).with_gds_dirs(folders)
    if host.vm and host.ssh:
        raise Problem(entries["vm"].key_line, f"host {name} has both ssh and vm. Keep one.")
    if host.vm and host.targets:
        raise Problem(
            entries["targets"].key_line,
            f"host {name} is a VM, whose targets are its own drives. List them under vm: drives.",
        )
    return host


def read_waivers(node: Node, key: str) -> dict[str, WaiverEntry]:
    return {test: _waiver_entry(child, test) for test, child in fields.mapping(node, key).items()}


def _waiver_entry(node: Node, test: str) -> WaiverEntry:
    if isinstance(node.value, list) and node.value:
        return tuple(_waiver(child, test) for child in node.value)
    waiver = _waiver(node, test)
    return waiver.reason if waiver == Waiver(waiver.reason) else waiver


_WAIVER: dict[str, Reader[Any]] = {
    "reason": fields.text,
    "match": fields.text,
    "serial": fields.word,
    "until": fields.date,
}


def _waiver(node: Node, test: str) -> Waiver:
    if not isinstance(node.value, dict):
        return Waiver(fields.text(node, f"the reason for waiving {shown(test)}"))
    # A key that was left blank would widen the waiver, so it is refused.
    values = fields.record(node, f"the waiver for {shown(test)}", _WAIVER, keep_empty=_WAIVER)
    if "reason" not in values:
        raise Problem(node.line, f"the waiver for {shown(test)} needs a reason. Add `reason:`.")
    return Waiver(**values)


def _ssh(node: Node, key: str) -> str | None:
    # A blank is refused: a forgotten destination would aim the entry at this machine.
    if node.is_empty and node.value:
        return None
    value = fields.text(node, key)
    if not is_destination(value):
        raise Problem(
            node.line,
            f"{shown(value)} is not an ssh destination. Write host, user@host or "
            "ssh://user@host:port, and put any options in ~/.ssh/config.",
        )
    return value


def _path(folder: Path | None) -> Reader[Path]:
    """`folder` is None for a remote host, where this machine's folders mean nothing."""

    def read(node: Node, key: str) -> Path:
        value = fields.word(node, key)
        if value.startswith("/"):
            return Path(value)
        if folder is None:
            raise Problem(
                node.line, f"{key} {shown(value)} is on another machine. Give its absolute path."
            )
        return folder / os.path.expanduser(value)

    return read


def _params(node: Node, key: str) -> dict[str, str]:
    params = {}
    for name, child in fields.mapping(node, key).items():
        if not _PARAM_NAME.fullmatch(name):
            raise Problem(child.key_line, f"{shown(name)} is no parameter name. Write name: value.")
        value = fields.word(child, name)
        if not _PARAM_VALUE.fullmatch(value):
            raise Problem(child.line, f"{name} takes one value, with no space or quote in it.")
        if not child.quoted:
            whole = re.fullmatch(r"([0-9]+)\.0", value)
            value = whole[1] if whole else _PARAM_TRUTH.get(value.lower(), value)
        params[name] = value
    return params


def _entry(node: Node, key: str, readers: dict[str, Reader[Any]]) -> dict[str, Any]:
    """A list entry. A bare value stands for the first of its keys."""
    if isinstance(node.value, str):
        first = next(iter(readers))
        return {first: readers[first](node, first)}
    return fields.record(node, key, readers)


_GPU: dict[str, Reader[Any]] = {
    "index": integer(0, 4095),
    "vendor": lambda node, key: choice(*VENDORS)(node, key),
}


def _gpus(node: Node, key: str) -> tuple[Gpu, ...]:
    lines: dict[Gpu, int] = {}
    for child in fields.sequence(node, key):
        gpu = Gpu(**_entry(child, "a GPU", _GPU))
        if gpu in lines:
            raise Problem(
                child.line, f"duplicate GPU {gpu.index}, first on line {lines[gpu]}. Keep one."
            )
        lines[gpu] = child.line
    return tuple(lines)


def _bdf(node: Node, key: str) -> Bdf:
    try:
        return Bdf.parse(fields.word(node, key)[:80])
    except AddressError as error:
        raise Problem(node.line, str(error)) from None


_TARGET: dict[str, Reader[Any]] = {
    "bdf": _bdf,
    "serial": fields.word,
    "scratch": boolean,
    "new": boolean,
    "limits": read_limits,
}


def _target(node: Node) -> Target:
    values = _entry(node, "a target", _TARGET)
    if "bdf" not in values:
        raise Problem(node.line, "this target needs a bdf. `tutti-qual discover` lists them.")
    target = Target(**values)
    if target.scratch and not target.serial:
        raise Problem(
            node.line,
            f"scratch target {target.bdf} needs its serial, so that no other drive at that "
            "address is overwritten. `tutti-qual discover` shows it.",
        )
    return target


def _targets(node: Node, key: str) -> tuple[Target, ...]:
    targets = []
    lines: dict[Bdf, int] = {}
    by_serial: dict[str | None, Target] = {}
    for child in fields.sequence(node, key):
        target = _target(child)
        if target.bdf in lines:
            raise Problem(
                child.line,
                f"duplicate target {target.bdf}, first on line {lines[target.bdf]}. Keep one.",
            )
        # Both ports of a dual-port drive may be listed, but not if either is to be overwritten.
        twin = by_serial.setdefault(target.serial, target)
        if twin is not target and (twin.scratch or target.scratch):
            raise Problem(
                child.line,
                f"duplicate serial {shown(target.serial or '')}, first on line {lines[twin.bdf]}. "
                "List a scratch drive once.",
            )
        lines[target.bdf] = child.line
        targets.append(target)
    return tuple(targets)
