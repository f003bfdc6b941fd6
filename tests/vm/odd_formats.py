"""Runs in the guest of test_formats.py, and prints what it saw as JSON."""

import json
import re
from dataclasses import replace
from pathlib import Path

from tests.vm.guard.rig import round_trip, sh, worker
from tutti_native.errors import SetupError
from tutti_native.snvme import Control, Device, UserQueues
from tutti_native.submit import PeerDrive
from tutti_qual.access.stock import StockAccess
from tutti_qual.host.drives import describe
from tutti_qual.inventory.loader import load_inventory
from tutti_qual.site import Site
from tutti_qual.suites.safe.conformance import ask
from tutti_qual.vm.hardware import slots

INVENTORY = Path(__file__).with_name("odd_formats.yaml")
KINDS = ("type 1", "type 2", "type 3", "metadata", "number 3", "zoned", "extended")
FAULT = Path("/sys/module/snvme/parameters/fault")


def answer(call, *arguments):
    try:
        return call(*arguments) or "served"
    except SetupError as error:
        return str(error)


def in_a_test(site, body, *, stock=False):
    with worker(site) as session:
        session.await_turn(alone=True)
        session.begin(destructive=True, stock=stock)
        return body(session)


def stock_io(session):
    with StockAccess(session.target.bdf, session.drive).queues(1) as queues:
        data = queues.allocate(64 << 10)
        blocks = data.size // queues.info.block_size
        queues[0].check_pattern(queues[0].write_pattern(4096, blocks, data), 4096, blocks, data)
        return {"nsid": queues.info.nsid, "passes through": bool(queues.info.generic)}


def snvme_io(session):
    round_trip(session.drive.bound())
    return {"drives": [str(drive.bdf) for drive in session.borrow(len(KINDS), 1)]}


def through_each_access(site):
    bdf = site.target.bdf
    before = (bdf.sysfs / "driver").lstat().st_ino
    with Control() as control:
        seen = {
            "stock": answer(lambda: in_a_test(site, stock_io, stock=True)),
            "snvme": answer(in_a_test, site, snvme_io),
            "Control.bound": answer(control.bound(bdf).__enter__),
        }
    return {**seen, "moved": (bdf.sysfs / "driver").lstat().st_ino != before}


def bound_regardless(bdf):
    """By a program that asks nothing first: to our module, then to one that refuses nothing."""
    with Control() as control, Device(control.create(bdf)) as device:
        device.set_kernel_ioq_cap(1)
        control.bind(bdf)
        seen = {"ours": [ask.info(device), len(describe(bdf).namespaces)]}
        control.unbind(bdf)
        FAULT.write_text("any-format-gets-a-disk,info-names-hidden-disk")
        control.bind(bdf)
        seen["UserQueues"] = answer(UserQueues, device)
        seen["PeerDrive"] = answer(PeerDrive, None, device, "a drive")
        control.unbind(bdf)
        FAULT.write_text("none")
    return seen


def main():
    host = load_inventory(INVENTORY).hosts["odd-formats"]
    host = replace(host, targets=tuple(slot.target for slot in slots(host.vm)))
    sites = {
        kind: Site(host, target, in_vm=True)
        for kind, target in zip(KINDS, host.targets, strict=True)
    }
    seen = {kind: through_each_access(site) for kind, site in sites.items()}
    sh(re.search("`(nvme format .*?)`", seen["type 2"]["snvme"])[1] + " --force")
    seen["cured"] = answer(in_a_test, sites["type 2"], snvme_io)
    for kind in ("type 1", "zoned"):
        seen[kind] |= bound_regardless(sites[kind].target.bdf)
    print(json.dumps({**seen, "log": sh("dmesg")}))


if __name__ == "__main__":
    main()
