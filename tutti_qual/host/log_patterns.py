"""The kinds of trouble that the kernel logs. A line is of the first kind that it matches."""

from enum import Enum, auto
from typing import NamedTuple

CRITICAL, WARNING, ANY_LEVEL = 2, 4, 7


class Blame(Enum):
    """Whose trouble a message is when it names no device."""

    HOST = auto()  # everyone's
    KERNEL = auto()  # ours, unless the module is shared and another process met it
    TASK = auto()  # ours if the task is, or if it waits in a driver of the path
    GPU = auto()  # ours if the test uses a GPU
    MODULE = auto()  # ours if it comes from snvme, and the module is not shared
    NOBODY = auto()


class Kind(NamedTuple):
    name: str
    pattern: str
    blame: Blame
    level: int = ANY_LEVEL  # the least urgent level at which it counts
    is_hardware: bool = False
    # Corrected link errors are judged as a rate. 0 is a line that only adds detail to another.
    corrected: int | None = None


def _hardware(name: str, pattern: str, blame: Blame = Blame.NOBODY) -> Kind:
    return Kind(name, pattern, blame, is_hardware=True)


# Firmware's records span several lines, and get one of these kinds by their severity.
FIRMWARE_RECORD = r"\{\d+\}\[Hardware Error\]:"
FIRMWARE_UNCORRECTED = _hardware("an error reported by firmware", "Hardware Error", Blame.HOST)
FIRMWARE_CORRECTED = Kind(
    "a corrected error reported by firmware", "Hardware Error", Blame.NOBODY, corrected=1
)

SMMU = Kind(
    "an IOMMU fault",
    r"arm-smmu.*: (event 0x\w+ received|event: |Unhandled context fault|Unexpected global fault)",
    Blame.HOST,
)
DRIVE = Kind(
    "a drive error",
    r"(?i:(?<!shutdown )\btimeout\b|timed out|reset(ting)? (the )?controller|controller is down"
    # udev's read of a disk that is being unbound fails in the page cache, and reaches no drive.
    r"|\b(I/O|medium|target) error(?! on dev .* async page read)"
    r"|abort status|device not ready|probe failure|EXT4-fs error"
    r"|Delete I/O .Q .*failed|still in use on unload|orphan ctrl|\bleak|reset failed"
    r"|disabling (the controller|device)|cannot be disabled|unknown command|invalid id"
    r"|interrupt was lost|did not finish)",
    Blame.MODULE,
    WARNING,
)
LINK_FAILURES = (
    _hardware(
        "an uncorrected PCIe error",
        r"PCIe Bus Error: severity=Uncorrect|AER: (Multiple )?Uncorrect|AER: aer_uncor_severity"
        r"|AER: ([Dd]evice recovery failed|can't recover)",
    ),
    _hardware("a contained PCIe error", r"DPC: containment event"),
)

KINDS = (
    _hardware("an Xid", r"\bS?Xid\b", Blame.GPU),
    _hardware("a lost GPU", r"fallen off the bus|RmInitAdapter failed|device lost from bus"),
    _hardware("a GPU page fault", r"page fault \(src_id|GPU fault detected", Blame.GPU),
    _hardware("a GPU hang", r"ring \S+ timeout|GPU (reset|jobs stop) begin", Blame.GPU),
    _hardware(
        "an uncorrected GPU error",
        r"(?<!\b0 )(?<!\b0 new )\buncorrectable hardware error|RAS poison consumption",
        Blame.GPU,
    ),
    Kind(
        "a GDS driver error",
        r"nvidia-fs:.*(IO failed|Error ret .* invoking nvidia_p2p|dma mapping error|dma failed"
        r"|Unable to obtain dma_mapping|mixed (segments|cpu/gpu)|in (wrong|unexpected) state)",
        Blame.GPU,
    ),
    Kind("an IOMMU fault", r"DMAR:.*fault|IO_PAGE_FAULT|AMD-Vi: Event logged", Blame.NOBODY),
    SMMU,
    *LINK_FAILURES,
    _hardware(
        "a lost PCIe link",
        r"pciehp: Slot\(.*\): (Link Down|Card not present)|to D0, device inaccessible",
    ),
    Kind("a corrected PCIe error", r"PCIe Bus Error", Blame.NOBODY, corrected=1),
    Kind("a corrected PCIe error", r"AER: (Multiple )?Correct", Blame.NOBODY, corrected=0),
    Kind("a corrected PCIe error", r"AER:", Blame.NOBODY, WARNING, corrected=0),
    _hardware(
        "an uncorrected memory or processor error",
        r"EDAC \S+ (\d+ )?UE |Memory failure: 0x|Uncorrected hardware memory error"
        r"|Hardware Error\]: (Uncorrected|Deferred|System Fatal|Machine check: |.*Check Exception)",
        Blame.HOST,
    ),
    Kind(
        "a corrected memory or processor error",
        r"EDAC \S+ (\d+ )?CE |\[Hardware Error\]",
        Blame.NOBODY,
    ),
    Kind("a hung task", r"blocked (in I/O wait )?for more than", Blame.TASK),
    Kind(
        "a kernel defect",
        r"\bWARNING: |\bBUG\b|\bOops\b|general protection fault|Kernel panic|UBSAN:|KASAN:|KFENCE:"
        r"|list_\w+ (corruption|double add)|refcount_t:|detected stall|rcu.*expedited stalls"
        r"|nobody cared|DMA-API:|Bad page",
        Blame.KERNEL,
    ),
    Kind("a critical message", "", Blame.KERNEL, CRITICAL),
    DRIVE,
)
