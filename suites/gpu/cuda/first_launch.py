"""A child process that launches a kernel for the first time while another is resident.

It goes round Context, which would refuse to run under lazy loading.
"""

import json
import sys
import time
from pathlib import Path

from tutti_native.accel import Accelerator, Module, ffi, u64
from tutti_native.cuda.driver import Driver
from tutti_native.cuda.mailbox import Mailbox
from tutti_native.waiting import wait_until

HERE = Path(__file__).parent
RESIDENT_SECONDS = 2.0


def first_launch(accel: Accelerator) -> dict[str, object]:
    driver, mailbox = Driver(accel), Mailbox(accel)
    resident = Module(accel, accel.compiler.compile(HERE / "residents.cu"), ["echo"])["echo"]
    # As a library, which is how the CUDA runtime registers a program's kernels.
    image = ffi.new("char[]", accel.compiler.compile(HERE / "callee.cu").read_bytes())
    no_options = (ffi.NULL, ffi.NULL, 0)
    library = driver.get("void *", "cuLibraryLoadData", image, *no_options, *no_options)
    newcomer = driver.get("void *", "cuLibraryGetKernel", library, b"newcomer")
    busy, free = accel.stream(), accel.stream()
    resident.launch(busy, 1, 1, mailbox.buffer, None, u64(accel.ticks(RESIDENT_SECONDS)))
    wait_until(lambda: mailbox["ready"], 10, "the resident kernel to start")
    began = time.perf_counter()
    accel.call("ModuleLaunchKernel", newcomer, *[1] * 6, 0, free.handle, ffi.NULL, ffi.NULL)
    free.synchronize(what="the first launch")
    seconds, stalled = time.perf_counter() - began, bool(mailbox["expired"])
    mailbox["stop"] = 1
    return {"eager": driver.loads_eagerly(), "stalled": stalled, "seconds": seconds}


if __name__ == "__main__":
    with Accelerator("cuda", int(sys.argv[1])) as opened:
        print(json.dumps(first_launch(opened)))
