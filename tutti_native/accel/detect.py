"""Which GPUs this host has. Each vendor is tried in a child: a mismatched runtime can abort."""

import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from tutti_native.accel.vendors import HOST, VENDORS, Vendor
from tutti_native.errors import DeadlineError
from tutti_native.process import run

PROBE_SECONDS = 120.0


@dataclass(frozen=True)
class Found:
    """One device, as its runtime describes it."""

    index: int
    name: str
    bdf: str | None


@dataclass(frozen=True)
class Probe:
    """What a vendor's runtime answered. `problem` says why there are no devices."""

    vendor: str
    devices: tuple[Found, ...] = ()
    problem: str = ""
    broken: bool = False  # the software is there and misbehaves, as opposed to absent or idle


def child_environment() -> dict[str, str]:
    """Lets a child Python import what this process can, SDK wheels included."""
    package_home = str(Path(__file__).absolute().parents[2])
    return {"PYTHONPATH": os.pathsep.join([package_home, *filter(None, sys.path)])}


def probe(vendor: Vendor, timeout: float = PROBE_SECONDS) -> Probe:
    command = [sys.executable, "-m", "tutti_native.accel.survey", vendor.name]
    try:
        child = run(command, timeout=timeout, check=False, env=child_environment())
    except DeadlineError:
        return Probe(vendor.name, problem=f"its runtime hung for {timeout:g} s", broken=True)
    if child.returncode:
        code = child.returncode
        ending = signal.strsignal(-code) if code < 0 else f"status {code}"
        last_words = "".join(child.stderr.strip().splitlines()[-1:])
        problem = f"its runtime ended the process ({ending}). {last_words}".strip()
        return Probe(vendor.name, problem=problem, broken=True)
    answer = json.loads(child.stdout)
    devices = tuple(Found(**device) for device in answer["devices"])
    return Probe(vendor.name, devices, answer["problem"], answer["broken"])


def detect() -> list[Probe]:
    """Every GPU vendor's answer, in order of preference."""
    return [probe(vendor) for vendor in VENDORS.values() if vendor is not HOST]
