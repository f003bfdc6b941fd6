"""Which drives and GPUs a host has, so that no level overlooks one."""

import os
from collections import Counter
from typing import Any

from tutti_native.accel.detect import detect
from tutti_native.errors import SetupError
from tutti_qual.host.drives import describe
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.host.usage import OPEN, UNKNOWN, live_uses
from tutti_qual.inventory.model import Host
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site


def fabric_or_none() -> Fabric:
    """Empty in a sandbox, which may have a GPU and no sysfs."""
    try:
        return Fabric.scan(Machine())
    except SetupError:
        return Fabric((), (), is_one_node=True)


def record_hardware(site: Site, record: Recorder, ask_runtimes: bool) -> bool:
    """Returns whether the site's target is an emulated drive."""
    fabric = fabric_or_none()
    record.describe("machine", os.uname().nodename)
    record.describe("kernel", os.uname().release)
    record.hardware = survey(fabric, site, ask_runtimes)
    return any(x.is_emulated for x in fabric.drives if site.target and x.bdf == site.target.bdf)


def survey(fabric: Fabric, site: Site, ask_runtimes: bool) -> dict[str, Any]:
    """Keyword arguments for Hardware."""

    scratch = {target.bdf for target in site.host.targets if target.scratch}
    busy = []
    for drive in fabric.drives:
        uses = live_uses(describe(drive.bdf)) if drive.bdf not in scratch else []
        if any(use.kind not in (OPEN, UNKNOWN) for use in uses):
            busy.append(str(drive))
    return {
        "drives": tuple(map(str, fabric.drives)),
        "busy": tuple(busy),
        "gpus": tuple(range(count_gpus(fabric, site.host, ask_runtimes and not site.in_vm))),
    }


def count_gpus(fabric: Fabric, host: Host, ask_runtimes: bool) -> int:
    gpus = Counter(gpu.gpu_kind.profile for gpu in fabric.gpus if gpu.gpu_kind)
    del gpus[None]  # the VM's stand-in
    if ask_runtimes and not gpus:
        gpus.update({each.vendor: len(each.devices) for each in detect() if each.vendor != "host"})
    # Naming the vendor leaves another's display adapter out.
    named = [gpus[gpu.vendor] for gpu in host.gpus if gpu.vendor and gpus[gpu.vendor]]
    return max(named or gpus.values(), default=0)
