"""The questions that may be put to a host. They run there, and return plain data.

Imports are slow in an emulated guest, so each question pays only for its own.
"""

import base64
import json
import pickle
import sys
from dataclasses import asdict
from typing import Any

from tutti_native.errors import QualError
from tutti_native.pci import Bdf
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine, read_text
from tutti_qual.inventory.model import Host

MARK = "tutti-qual answer "  # a login script may print too


def devices(host: Host) -> dict[str, Any]:
    from tutti_qual.host.survey import count_gpus, fabric_or_none

    fabric = fabric_or_none()
    gpus = 0 if host.gpus else count_gpus(fabric, host, ask_runtimes=True)
    return {"drives": [str(drive) for drive in fabric.drives], "gpus": gpus}


def sketch(host: Host, in_full: bool) -> dict[str, Any]:
    """What a draft of an inventory needs. `in_full` adds the lines that list the devices."""
    from tutti_qual.host.discovery import device_lines, look
    from tutti_qual.host.makeup import read_makeup

    machine, vendor = Machine(), next((gpu.vendor for gpu in host.gpus), None)
    names = (read_text(machine / f"sys/class/dmi/id/{x}") for x in ("sys_vendor", "product_name"))
    fabric = Fabric.scan(machine)
    return {
        "product": " ".join(filter(None, names)),
        "makeup": asdict(read_makeup(machine, fabric, vendor)),
        "lines": device_lines(fabric, *look(fabric)) if in_full else [],
    }


def doctor(host: Host, kernel_ioq_cap: int | None) -> dict[str, Any]:
    from tutti_qual.host.doctor.checks import examine
    from tutti_qual.host.doctor.finding import Scope
    from tutti_qual.host.doctor.summary import as_data

    return as_data(examine(Scope(host, kernel_ioq_cap)))


def topology(host: Host) -> dict[str, Any]:
    from tutti_qual.host.topology import survey

    return survey(Fabric.scan(Machine()))


def recover(host: Host, bdf: Bdf | None, recorded: bool, adopt_node: bool) -> dict[str, Any]:
    """What was done is worth knowing even if the rest then fails."""
    from tutti_qual.drive import recover

    said: list[str] = []
    try:
        recover.recover(bdf, said.append, recorded=recorded, adopt_node=adopt_node)
    except (QualError, OSError) as error:
        return {"said": said, "error": why_not_recovered(error)}
    return {"said": said}


def why_not_recovered(error: Exception) -> str:
    stopped = f"recovery stopped: {error}. Read the kernel log, and try again."
    return str(error) if isinstance(error, QualError) else stopped


def main() -> int:
    """Read one question, and print its answer."""
    question, arguments = pickle.loads(base64.b64decode(sys.stdin.readline()))
    try:
        answer = {"value": question(*arguments)}
    except QualError as error:
        answer = {"error": str(error)}
    print(f"\n{MARK}{json.dumps(answer)}", flush=True)
    return 0
