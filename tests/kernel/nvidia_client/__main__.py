"""Runs in the guest. Arguments: the client's .ko, then scripts. Prints what each script did."""

import errno
import json
import sys
from pathlib import Path

from tutti_native.process import run
from tutti_native.standin import StandinGpu

PARAMETERS = Path("/sys/module/nvidia_client/parameters")


def take(step, memory):
    name, _, argument = step.partition(":")
    if name == "revoke":
        (PARAMETERS / "in_callback").write_text(argument or "nothing")
        memory.revoke()
    elif name == "elsewhere":
        run(["tee", PARAMETERS / "call"], stdin=argument, timeout=60)
    else:
        with (PARAMETERS / "call").open("wb", 0) as call:  # a buffer would repeat a failed write
            call.write(name.encode())


def counts(gpu):
    found = gpu.counters()
    return {
        "pins": found.pins,
        "mappings": found.dma_mappings,
        "callbacks": found.take_backs,
        "misuse": found.misuse,
        "left_mapped": gpu.left_mapped(),
    }


def play(script):
    """The counts that changed, and each step that failed."""
    with StandinGpu() as gpu:
        before, memory, result = counts(gpu), gpu.allocate(), {}
        (PARAMETERS / "address").write_text(str(memory.address))
        (PARAMETERS / "in_callback").write_text("nothing")
        for step in script.split():
            try:
                take(step, memory)
            except OSError as error:
                result[step] = errno.errorcode[error.errno]
        return result | {k: n - before[k] for k, n in counts(gpu).items() if n != before[k]}


run(["insmod", sys.argv[1]], timeout=60)
print(json.dumps({script: play(script) for script in sys.argv[2:]}))
