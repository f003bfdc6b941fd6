"""From the command line and the inventory to one Site per host."""

import argparse
import math
import os
import socket
import uuid
from dataclasses import replace
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.drives import describe
from tutti_qual.inventory.hosts import choose_hosts, require_one_host
from tutti_qual.inventory.model import Gpu, Host, Target
from tutti_qual.reports.claims import levels
from tutti_qual.reports.rounds import FULL_ROUND_SECONDS
from tutti_qual.site import Site
from tutti_qual.vm.hardware import slots

_BURN_IN_SOAK_SECONDS = 7200
_VM_ROUND_SECONDS = 2


def sites_for(given: argparse.Namespace) -> list[Site]:
    _check_numbers(given)
    hosts = choose_hosts(given, built_in_vm=given.vm)
    addresses = list(dict.fromkeys(Bdf.parse(text) for text in given.tgt))
    if addresses:
        require_one_host(hosts, "--tgt")
    waivers = {}
    if given.waivers:
        from tutti_qual.inventory.loader import load_waivers

        waivers = load_waivers(given.waivers)
    shared = Site(
        hosts[0],
        run_id=uuid.uuid4().hex,
        allow_destructive=given.allow_destructive,
        kernel_ioq_cap=_queue_cap(),
        gpu_indexes=tuple(
            sorted({gpu.index for host in hosts for gpu in _gpus(host, given) or [Gpu()]})
        ),
        accel=given.accel,
        rounds=given.rounds,
        seed=given.seed,
        primitives=_absolute(given.primitives),
        tutti_src=_absolute(given.tutti_src),
        tutti_build=_absolute(given.tutti_build),
        tutti_tests=tuple(given.tutti_test),
        levels=_levels(given.level),
        via=tuple(sorted({name for host in hosts for name in _via(host, given)})),
    )
    return [
        replace(
            shared,
            soak_seconds=given.soak or _usual_soak(host, shared.levels),
            round_seconds=given.steady or (_VM_ROUND_SECONDS if host.vm else FULL_ROUND_SECONDS),
            entry=replace(host, targets=_targets(host, [])),
            host=replace(
                host,
                targets=_targets(host, addresses),
                gpus=_gpus(host, given),
                via=_via(host, given),
                waivers={**host.waivers, **waivers},
            ).with_gds_dirs(folder.absolute() for folder in given.gds_dir or ()),
        )
        for host in hosts
    ]


def _via(host: Host, given: argparse.Namespace) -> tuple[str, ...]:
    """--via narrows a run, but a level still needs every access that the entry declares."""
    return tuple(dict.fromkeys([*host.via, *getattr(given, "via", ())])) or host.accesses


def _levels(names: list[str]) -> tuple[str, ...]:
    for name in names:
        if name not in levels():
            raise SetupError(f"there is no level {name!r}. Choose from {', '.join(levels())}.")
    return tuple(dict.fromkeys(names))


def _usual_soak(host: Host, asked: tuple[str, ...]) -> float:
    lasting = any(claim.seconds for name in asked for claim in levels()[name].claims)
    return _BURN_IN_SOAK_SECONDS if lasting and not host.vm else 0


def why_not_here(host: Host) -> str:
    """An entry with no `ssh:` must be this machine, by its name or by the drives that it lists."""
    own = socket.gethostname()
    mine, name = own.lower(), host.name.lower()
    if host.ssh or host.vm or name in ("localhost", mine, mine.partition(".")[0]):
        return ""
    if "." not in mine and name.partition(".")[0] == mine:
        return ""
    known = [target for target in host.targets if target.serial]
    if known and all(describe(target.bdf).serial == target.serial for target in known):
        return ""
    return (
        f"{host.name} has no `ssh:`, and this machine is {own}. "
        f"Give the entry its `ssh:`, or name it {own} or localhost."
    )


def reached_by(site: Site, given: argparse.Namespace) -> list[str]:
    """The options with which another run would address this host, and add to its results."""
    paths = {
        "inventory": given.inventory,
        "ssh-config": given.ssh_config,
        "module-dir": given.module_dir,
        "waivers": given.waivers,
        "baseline": getattr(given, "baseline", None),
        "report-dir": given.report_dir,
    }
    words = [f"--{option}={path}" for option, path in paths.items() if path]
    words += [f"--gds-dir={folder}" for folder in given.gds_dir or ()]
    words += [f"--host={site.host.name}"] if given.inventory else ["--vm"] * given.vm
    words += [f"--via={name}" for name in site.host.via if given.via]
    words += [f"--vm-kernel={given.vm_kernel}"] * bool(given.vm_kernel and site.host.vm)
    return words + [f"--module-param={each}" for each in given.module_param]


def _check_numbers(given: argparse.Namespace) -> None:
    least = [("--rounds", given.rounds, 1), ("--max-hosts", given.max_hosts, 1)]
    least += [("--seed", given.seed, 0), ("--soak", given.soak, 0), ("--steady", given.steady, 0)]
    least += [("--gpu", index, 0) for index in given.gpu]
    for option, value, floor in least:
        if not floor <= value < math.inf:
            raise SetupError(f"{option} cannot be {value}. Give {floor} or more.")


def _queue_cap() -> int | None:
    text = os.environ.get("SNVME_TEST_KERNEL_IOQ_CAP", "").strip()
    if text and not (text.isdecimal() and int(text) < 1 << 32):
        raise SetupError(
            f"SNVME_TEST_KERNEL_IOQ_CAP is {text!r}. Set it to a number of queues, or unset it."
        )
    return int(text) if text else None


def _absolute(path: Path | None) -> Path | None:
    return path.absolute() if path else None


def _targets(host: Host, addresses: list[Bdf]) -> tuple[Target, ...]:
    listed = host.targets
    if host.vm:
        listed = tuple(s.target for s in slots(host.vm) if not s.drive.shadow_doorbells)
    by_address = {target.bdf: target for target in listed}
    for bdf in addresses:
        if host.vm and bdf not in by_address:
            drives = ", ".join(map(str, by_address))
            raise SetupError(f"the VM has no drive at {bdf}. Drop --tgt, or choose from {drives}.")
    return tuple(by_address.get(bdf, Target(bdf)) for bdf in addresses) or listed


def _gpus(host: Host, given: argparse.Namespace) -> tuple[Gpu, ...]:
    listed = {gpu.index: gpu for gpu in host.gpus}
    chosen = [listed.get(index, Gpu(index)) for index in dict.fromkeys(given.gpu)] or host.gpus
    return tuple(replace(gpu, vendor=given.accel or gpu.vendor) for gpu in chosen)
