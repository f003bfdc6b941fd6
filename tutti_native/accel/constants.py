"""A vendor's enum values and field offsets: from its table, else from its installed headers."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from tutti_native.accel.library import sdk_roots
from tutti_native.accel.vendors import Vendor
from tutti_native.errors import SetupError
from tutti_native.process import run

_ATTRIBUTES = (
    "MaxThreadsPerBlock",
    "WarpSize",
    "MultiProcessorCount",
    "ComputeCapabilityMajor",
    "ComputeCapabilityMinor",
    "HostNativeAtomicSupported",
)
_ENUMS = (
    "ErrorInvalidValue",
    "ErrorNotSupported",
    "ErrorNotReady",
    "MemcpyHostToDevice",
    "MemcpyDeviceToHost",
    "MemcpyDeviceToDevice",
    "MemcpyDefault",
    "MemoryTypeHost",
    "MemoryTypeDevice",
    "StreamNonBlocking",
    "EventDisableTiming",
    "HostRegisterMapped",
    "HostRegisterIoMemory",
)
_TIMEOUT = 120


def expressions(vendor: Vendor) -> dict[str, str]:
    """The C expression for each constant, as this vendor spells it."""
    spelt, prefix = vendor.spellings.get, vendor.prefix
    properties = spelt("Properties", f"{prefix}DeviceProp")
    attributes = spelt("Attributes", f"{prefix}PointerAttributes")
    attribute = spelt("DevAttr", f"{prefix}DevAttr")
    regular = {
        **{name: prefix + name for name in _ENUMS},
        **{f"DevAttr{name}": attribute + name for name in _ATTRIBUTES},
        "properties.name": f"offsetof({properties}, name)",
        "properties.arch_name": "",
        "properties.size": f"sizeof({properties})",
        "attributes.type": f"offsetof({attributes}, type)",
        "attributes.device": f"offsetof({attributes}, device)",
        "attributes.size": f"sizeof({attributes})",
    }
    return {name: text for name, usual in regular.items() if (text := spelt(name, usual))}


def header_command(vendor: Vendor) -> list[str]:
    """The start of a command that compiles C++ against the vendor's runtime header."""
    folders = [root / "include" for root in sdk_roots(vendor)] + [Path(__file__).parent]
    includes = [f"-I{folder}" for folder in folders]
    return ["c++", "-w", "-std=c++17", *vendor.header_flags, *includes, "-include", vendor.header]


def evaluate(vendor: Vendor, texts: Iterable[str], headers: Iterable[str] = ()) -> dict[str, int]:
    """The value of each C expression under the installed headers. Unknown names are left out."""
    remaining = list(dict.fromkeys(texts))
    command = header_command(vendor) + [word for name in headers for word in ("-include", name)]
    command += ["-include", "stddef.h", "-include", "stdio.h", "-x", "c++", "-"]
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "values")
        while True:
            # One expression a line, so that an error's line number says which name is unknown.
            lines = [f'printf("%lld\\n", (long long)({text}));' for text in remaining]
            source = "int main() {" + "\n".join(lines) + "\n}\n"
            result = run([*command, "-o", program], stdin=source, check=False, timeout=_TIMEOUT)
            if not result.returncode:
                printed = run([program], timeout=_TIMEOUT).stdout.split()
                return dict(zip(remaining, map(int, printed), strict=True))
            known = [
                text
                for line, text in enumerate(remaining, 1)
                if f"<stdin>:{line}:" not in result.stderr
            ]
            if known == remaining:
                raise _unreadable(vendor, result.stderr)
            remaining = known


def _unreadable(vendor: Vendor, complaint: str) -> SetupError:
    return SetupError(
        f"cannot read {vendor.header}, from which the {vendor.name} profile learns its numbers. "
        f"Install the SDK's headers, or set {' or '.join(vendor.root_variables)} to its folder.\n"
        + "\n".join(complaint.strip().splitlines()[:5])
    )


class Constants:
    """Looks constants up by name, reading the headers at most once."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._learnt: dict[str, int] | None = None

    def __getitem__(self, name: str) -> int:
        vendor = self._vendor
        if name in vendor.values:
            return vendor.values[name]
        spelt = expressions(vendor)
        if self._learnt is None:
            self._learnt = evaluate(vendor, spelt.values())
        text = spelt.get(name, name)
        if text not in self._learnt:
            raise SetupError(
                f"{vendor.header} has no {text}. Give this SDK's name for {name} in the "
                f"`spellings` of {vendor.name} in tutti_native/accel/vendors.py."
            )
        return self._learnt[text]
