"""Each kind of logged trouble, on lines as the kernel's and the vendors' drivers print them."""

import os

import pytest

from tests.guard.test_kernel_log import Recorded
from tutti_qual.host import kernel_log
from tutti_qual.host.kernel_log import KernelLogError
from tutti_qual.host.log_events import Interest, Line, events
from tutti_qual.host.log_patterns import KINDS

GPU, PORT, OTHER = "0000:04:00.0", "0000:00:01.0", "0000:d9:00.0"
PATH = Interest(lambda: {GPU, PORT, "0000:03:00.0", "nvme1"}, uses_gpu=True)

# `@` stands for the device's address, `%` for it without its domain, and `&` without its function.
OF_A_DEVICE = [
    ("an Xid", "4 NVRM: Xid (PCI:&): 31, pid=1212, name=python3, channel 0x0000008a, intr 0"),
    ("an Xid", "4 NVRM: Xid (PCI:& GPU-I:05): 94, pid=7062, Contained: CE User Channel (0x9)"),
    ("an Xid", "4 NVRM: Xid (&): 48, An uncorrectable double bit error (DBE) has been detected"),
    ("a lost GPU", "4 NVRM: GPU @: GPU has fallen off the bus."),
    ("a lost GPU", "3 amdgpu @: amdgpu: device lost from bus!"),
    (
        "a GPU page fault",
        "3 amdgpu @: amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770)",
    ),
    ("a GPU hang", "3 amdgpu @: amdgpu: ring sdma0 timeout, signaled seq=81, emitted seq=83"),
    ("a GPU hang", "6 amdgpu @: amdgpu: GPU reset begin!"),
    (
        "an uncorrected GPU error",
        "6 amdgpu @: amdgpu: socket: 0, die: 1, 10 new uncorrectable hardware errors detected in"
        " umc block",
    ),
    (
        "an IOMMU fault",
        "3 DMAR: [DMA Write NO_PASID] Request device [%] fault addr 0xc7001000 [fault reason 0x05]",
    ),
    (
        "an IOMMU fault",
        "3 nvidia @: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0031 address=0x1000 flags=0x0]",
    ),
    (
        "an IOMMU fault",
        "3 iommu ivhd0: AMD-Vi: Event logged [INVALID_DEVICE_REQUEST device=% pasid=0x00000]",
    ),
    (
        "an IOMMU fault",
        "6 arm-smmu-v3 arm-smmu-v3.5.auto: event 0x10 received:\n"
        "6 arm-smmu-v3 arm-smmu-v3.5.auto: \t0x0000040000000010\n"
        "3 arm-smmu-v3 arm-smmu-v3.5.auto: event: F_TRANSLATION client: @ sid: 0x400 ssid: 0x0",
    ),
    (
        "an uncorrected PCIe error",
        "3 nvidia @: PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer",
    ),
    (
        "an uncorrected PCIe error",
        f"6 pcieport {PORT}: AER: Uncorrected (Fatal) error received: @",
    ),
    (
        "a contained PCIe error",
        "4 pcieport @: DPC: containment event, status:0x1f01 source:0x0000",
    ),
    ("a lost PCIe link", "6 pcieport @: pciehp: Slot(12): Link Down"),
    (
        "a corrected PCIe error",
        f"6 pcieport {PORT}: AER: Multiple Correctable error message received from @\n"
        "4 nvidia @: PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Receiver ID)\n"
        "3 nvidia @: AER:   Error of this Agent is reported first",
    ),
    (
        "an error reported by firmware",
        "0 {7}[Hardware Error]: Hardware error from APEI Generic Hardware Error Source: 5\n"
        "0 {7}[Hardware Error]: event severity: fatal\n"
        "0 {7}[Hardware Error]:  Error 0, type: fatal\n"
        "0 {7}[Hardware Error]:   section_type: PCIe error\n"
        "0 {7}[Hardware Error]:   device_id: @",
    ),
    (
        "a corrected error reported by firmware",
        "4 {1}[Hardware Error]: event severity: corrected\n"
        "4 {1}[Hardware Error]:   section_type: PCIe error\n"
        "4 {1}[Hardware Error]:   device_id: @",
    ),
    ("a drive error", "4 snvme @: queue 2 command 7 timed out"),
]
HUNG = "3 INFO: task {} blocked for more than 122 seconds.\n6 Call Trace:\n6  {}"
OF_NO_DEVICE = [
    ("a GDS driver error", "3 nvidia-fs:read IO failed :-5", True),
    (
        "a GDS driver error",
        "3 nvidia-fs:nvfs_pin_gpu_pages:1336 Error ret -22 invoking nvidia_p2p_get_pages",
        True,
    ),
    ("an IOMMU fault", "6 arm-smmu-v3 arm-smmu-v3.0.auto: event 0x10 received:", True),
    ("an IOMMU fault", "3 DMAR: DRHD: handling fault status reg 2", False),
    (
        "an uncorrected memory or processor error",
        "4 EDAC MC2: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)",
        True,
    ),
    (
        "an uncorrected memory or processor error",
        "0 mce: [Hardware Error]: CPU 12: Machine Check Exception: 5 Bank 7: be00000001010091",
        True,
    ),
    (
        "an error reported by firmware",
        "3 {3}[Hardware Error]: event severity: recoverable\n"
        "3 {3}[Hardware Error]:   section_type: memory error",
        True,
    ),
    (
        "a corrected memory or processor error",
        "0 [Hardware Error]: Corrected error, no action required.\n"
        "4 EDAC MC0: 1 CE on mc#0csrow#0channel#3 (csrow:0 channel:3 page:0x0 offset:0x0)",
        False,
    ),
    ("a hung task", HUNG.format("python3:4194305", "nfs_wait_bit_killable+0x11/0x60 [nfs]"), False),
    ("a hung task", HUNG.format("kworker/u8:2:4194305", "nvfs_io+0x1c/0x90 [nvidia_fs]"), True),
    ("a hung task", HUNG.format(f"pytest:{os.getpid()}", "io_schedule+0x46/0x80"), True),
    ("a hung task", "3 INFO: task jbd2/sda1-8:301 blocked for more than 120 seconds.", False),
    ("a kernel defect", "2 kernel BUG at /usr/src/nvidia-fs/nvfs-stat.c:407!", True),
    ("a critical message", "0 NMI: PCI system error (SERR) for reason a1 on CPU 0.", True),
]
CHATTER = [
    "4 NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build",
    "4 NVRM: gpuClearFbhubPoisonIntrForBug2924523_GA100: FBHUB Interrupt detected. Clearing it.",
    "6 pcieport @: AER: enabled with IRQ 122",
    "6 pcieport @: DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+",
    "6 amdgpu @: amdgpu: 0 uncorrectable hardware errors detected in umc block",
    "6 r8169 @ eth0: RTL8168h/8111h, XID 541, IRQ 130",
    "3 nvidia-fs:Invalid file permissions",
]


def lines(text, device=GPU):
    text = text.replace("@", device).replace("%", device[5:]).replace("&", device[:-2])
    return [Line(int(row[0]), 0, row[2:]) for row in text.split("\n")]


def verdicts(text, device=GPU, interest=PATH):
    return {(e.kind.name, e.device, e.is_ours) for e in events(lines(text, device), interest)}


@pytest.mark.parametrize(("kind", "text"), OF_A_DEVICE)
def test_trouble_counts_against_the_device_that_it_names(kind, text):
    assert verdicts(text) == {(kind, GPU, True)}
    ((name, device, is_ours),) = verdicts(text, OTHER)
    assert name == kind and OTHER.endswith(device) and not is_ours


@pytest.mark.parametrize(
    ("kind", "text", "is_ours"), OF_NO_DEVICE, ids=[x[0] for x in OF_NO_DEVICE]
)
def test_trouble_that_names_no_device_counts_if_it_can_touch_the_path(kind, text, is_ours):
    assert verdicts(text) == {(kind, "", is_ours)}


def test_every_pattern_has_a_line():
    texts = [case[1] for case in OF_A_DEVICE + OF_NO_DEVICE]
    assert {event.kind for text in texts for event in events(lines(text), PATH)} >= set(KINDS)


@pytest.mark.parametrize("text", CHATTER)
def test_chatter_is_no_trouble(text):
    assert not verdicts(text)


def test_the_same_slot_in_another_domain_is_another_device():
    assert verdicts(OF_A_DEVICE[0][1], "0009:04:00.0") == {("an Xid", "0009:04:00.0", False)}


def test_a_gpu_with_no_known_address_could_be_any():
    assert verdicts(OF_A_DEVICE[0][1], OTHER, Interest(set, any_gpu=True)) == {
        ("an Xid", OTHER, True)
    }


def test_each_error_of_a_firmware_record_is_judged_alone():
    rows = ["event severity: fatal", "Error 0, type: corrected", f"device_id: {GPU}"]
    rows += ["Error 1, type: fatal", f"device_id: {OTHER}"]
    assert verdicts("\n".join(f"0 {{2}}[Hardware Error]: {row}" for row in rows)) == {
        ("a corrected error reported by firmware", GPU, True),
        ("an error reported by firmware", OTHER, False),
    }


def test_an_xid_is_neither_waivable_nor_excused_by_a_word_in_it(monkeypatch):
    monkeypatch.setattr(kernel_log, "_taint", lambda: 0)
    log = Recorded("NVRM: Xid (PCI:0000:04:00): 154, GPU recovery action: GPU Reset Required")
    log.path = PATH
    log.expect("(?i)reset")
    with pytest.raises(KernelLogError, match=f"an Xid of {GPU}") as caught:
        log.judge(set, only_ours=True)
    assert not caught.value.waivable
    log.expect("Xid .*: 154")
    log.judge(set, only_ours=True)


@pytest.mark.parametrize(("more", "blames"), [((), {"gpu"}), (("BUG: Bad page",), {"gpu", ""})])
def test_an_xid_is_the_gpus_fault_in_any_test(monkeypatch, more, blames):
    monkeypatch.setattr(kernel_log, "_taint", lambda: 0)
    log = Recorded("NVRM: Xid (PCI:0000:04:00): 79, GPU has fallen off the bus.", *more)
    log.path = PATH
    with pytest.raises(KernelLogError) as caught:
        log.judge(set, only_ours=False)
    assert set(caught.value.blames) == blames


@pytest.mark.parametrize(("behind", "is_ours"), [(GPU, True), (OTHER, False)])
def test_an_smmu_that_serves_none_of_the_path_is_not_ours(tmp_path, monkeypatch, behind, is_ours):
    monkeypatch.setattr("tutti_qual.host.log_events._PLATFORM_DEVICES", tmp_path)
    (tmp_path / "arm-smmu-v3.5.auto/iommu/smmu3.0x5000000/devices" / behind).mkdir(parents=True)
    text = "6 arm-smmu-v3 arm-smmu-v3.5.auto: event 0x10 received:"
    assert verdicts(text) == {("an IOMMU fault", "", is_ours)}
