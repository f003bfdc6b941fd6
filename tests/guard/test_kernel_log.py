"""The log verdict, on lines in the wording of several kernels."""

import os

import pytest

from tutti_native.errors import SetupError
from tutti_qual.host import kernel_log
from tutti_qual.host.kernel_log import KernelLog, KernelLogError, Line, faults

OURS = {"08:00.0", "nvme1", "nvme1n1", "snvme0", "snvme0n1"}
SPLATS = [
    (4, "WARNING: CPU: 1 PID: 77 at mm/page_alloc.c:5534 __alloc_pages+0x2a1/0x330"),
    (1, "BUG: kernel NULL pointer dereference, address: 0000000000000008"),
    (3, "BUG kmalloc-64 (Tainted: G           OE     ): Poison overwritten"),
    (4, "general protection fault, probably for non-canonical address 0x6b6b6b6b6b6b6b6b"),
    (3, "list_del corruption. prev->next should be ffff888003a1c000, but was 6b6b6b6b6b6b6b6b"),
    (4, "refcount_t: underflow; use-after-free."),
    (3, "INFO: task python3:412 blocked for more than 120 seconds."),
    (0, "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [python3:412]"),
]
ABOUT_OUR_DRIVE = [
    (4, "nvme nvme1: I/O 12 QID 3 timeout, aborting"),
    (4, "nvme nvme1: I/O tag 12 (100c) opcode 0x2 (I/O Cmd) QID 3 timeout, reset controller"),
    (3, "blk_update_request: I/O error, dev snvme0n1, sector 8 op 0x0:(READ) flags 0x0"),
    (3, "Buffer I/O error on dev snvme0n1, logical block 8, lost async page write"),
    (3, "critical medium error, dev nvme1n1, sector 8 op 0x0:(READ) flags 0x80700"),
    (3, "DMAR: [DMA Write NO_PASID] Request device [08:00.0] fault addr 0xffe00000"),
    (4, "snvme 0000:08:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer"),
    (4, "snvme 0000:08:00.0: queue 2 command 7 timed out"),
]
HARMLESS = [
    (4, "snvme: loading out-of-tree module taints kernel."),
    (5, "snvme: module verification failed: signature and/or required key missing"),
    (6, "nvme nvme1: Shutdown timeout set to 8 seconds"),
    (4, "nvme nvme1: missing or invalid SUBNQN field."),
    (3, "Buffer I/O error on dev snvme0n1, logical block 65520, async page read"),
    (3, "snvme: group 7 not found"),
    (4, "nvme nvme10: I/O 12 QID 3 timeout, aborting"),
    (3, "I/O error, dev sda, sector 8 op 0x0:(READ)"),
    (3, "DMAR: [DMA Read NO_PASID] Request device [3b:00.0] fault addr 0x1000"),
    (6, "DEBUG: a word that merely ends like another"),
]


def counted(level, text, only_ours=False):
    return bool(faults([Line(level, 0, text)], lambda: OURS, only_ours))


@pytest.mark.parametrize(("level", "text"), SPLATS)
def test_a_splat_counts_unless_the_module_may_be_serving_others(level, text):
    assert counted(level, text)
    assert not counted(level, text, only_ours=True)


@pytest.mark.parametrize(("level", "text"), ABOUT_OUR_DRIVE)
def test_trouble_with_our_drive_always_counts(level, text):
    assert counted(level, text) and counted(level, text, only_ours=True)


@pytest.mark.parametrize(("level", "text"), HARMLESS)
def test_chatter_and_other_devices_do_not_count(level, text):
    assert not counted(level, text)


def test_a_splat_in_our_own_process_counts_on_a_shared_module():
    lines = [Line(*row) for row in [(1, 0, "BUG: Bad rss"), (4, 0, f"CPU: 1 PID: {os.getpid()} x")]]
    assert faults(lines, lambda: OURS, only_ours=True) == lines[:1]


def test_a_record_is_read_without_its_facility_and_dictionary():
    record = b"28,913,5140900,-,caller=T1;a; b\n SUBSYSTEM=pci\n"
    assert Line.parse(record) == Line(4, 5.1409, "a; b")


class Recorded(KernelLog):
    def __init__(self, *texts):
        self._taint = 0
        self.restart()
        self._lines = [Line(4, 0, text) for text in texts]

    def _read(self):
        return self._lines


def test_a_log_that_overran_is_not_a_clean_one(monkeypatch):
    monkeypatch.setattr(kernel_log, "_taint", lambda: 0)
    log = Recorded()
    log._overran = True
    with pytest.raises(SetupError, match="overran"):
        log.judge(set, only_ours=False)


@pytest.mark.parametrize(
    ("taint", "lines", "fails"),
    [
        (1 << 12 | 1 << 13, [], False),
        (1 << 9, [], True),
        (1 << 9, ["WARNING: expected"], False),
        (1 << 9 | 1 << 7, ["WARNING: expected"], True),
        (1 << 9, ["WARNING: expected", "WARNING: another"], True),
        (1 << 9, ["WARNING: CPU: 0 PID: 1 at admin.c:9 snvme_delete_queue+0x4c [snvme]"], True),
    ],
)
def test_a_new_taint_fails_unless_an_expected_warning_explains_it(monkeypatch, taint, lines, fails):
    monkeypatch.setattr(kernel_log, "_taint", lambda: taint)
    log = Recorded(*lines)
    log.expect("WARNING: expected")
    log.expect("(?i)delete|reset")
    if fails:
        with pytest.raises(KernelLogError):
            log.judge(set, only_ours=False)
        log.restart()
    log.judge(set, only_ours=False)
