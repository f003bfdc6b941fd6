"""Runs in the guest of tests/vm/test_module_on_odd_drives.py, and prints what it saw as JSON."""

import errno
import json
import os
import subprocess

from tutti_native.direct import DirectFile
from tutti_native.pci import Bdf
from tutti_native.snvme import Control, Device, DeviceInfo


def bind(bdf: Bdf) -> DeviceInfo:
    with Control() as control, Device(control.create(bdf)) as device:
        device.set_kernel_ioq_cap(2)
        control.bind(bdf)
        return device.info()


def use(bdf: Bdf) -> dict[str, object]:
    """Write and read back until something fails, then read once more and unbind."""
    info, answer = bind(bdf), "0"
    with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
        try:
            for lba in (0, 8, 16):
                disk.check_pattern(disk.write_pattern(lba, 8), lba, 8)
        except OSError as error:
            answer = errno.errorcode[error.errno or 0]
        readable = len(disk.read(64, 1)) == info.block_size
    with Control() as control:
        control.unbind(bdf)
    return {"answer": answer, "readable": readable, "first": info.start_cq_idx}


if __name__ == "__main__":
    seen = [use(Bdf.parse(text)) for text in os.environ["TGTS"].split()]
    log = subprocess.run(["dmesg"], capture_output=True, text=True, timeout=60).stdout
    print(json.dumps({"drives": seen, "log": log}))
