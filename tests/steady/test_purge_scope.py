"""When Format NVM is sent, on drives that QEMU cannot imitate."""

import struct
from pathlib import Path

import pytest

from tutti_native.nvme.status import NvmeError
from tutti_qual.drive.purge import Formatter

FORMAT, MANAGEMENT = 0x2, 0x8


@pytest.fixture
def erase(monkeypatch):
    def run(oacs=FORMAT, fna=0, cmic=0, nn=1, active=(2,), allocated=None, status=0, form=(0, 0)):
        """Returns the obstacle, and the namespace and dword 10 of each Format NVM."""
        pages = {kind: bytearray(4096) for kind in (0, 1, 2, 0x10)}
        pages[0][26], pages[0][29] = form
        pages[1][76], pages[1][256], pages[1][516], pages[1][524] = cmic, oacs, nn, fna
        for kind, ids in ((2, active), (0x10, allocated or ())):
            struct.pack_into(f"<{len(ids)}I", pages[kind], 0, *ids)
        sent = []

        def ask(_, opcode, cdw10, size=0, nsid=0):
            if opcode == 0x80:
                sent.append((nsid, cdw10))
                if status:
                    raise NvmeError("format", status)
                return 0, b""
            if cdw10 == 0x10 and allocated is None:
                raise NvmeError("identify", 2)
            return 0, bytes(pages[cdw10])

        monkeypatch.setattr(Formatter, "_ask", ask)
        return Formatter(Path("no-such-node")).erase(2), sent

    return run


@pytest.mark.parametrize("fna", [1, 2, 3])
@pytest.mark.parametrize(
    "drive",
    [
        {"nn": 2, "active": (1, 2)},
        {"nn": 2},
        {"oacs": FORMAT | MANAGEMENT, "nn": 32, "allocated": (2, 7)},
        {"oacs": FORMAT | MANAGEMENT, "nn": 32},
        *({"oacs": FORMAT | MANAGEMENT, "allocated": (2,), "cmic": bit} for bit in (1, 2, 4)),
    ],
    ids=["attached", "inactive", "detached", "unlisted", "ports", "controllers", "virtual"],
)
def test_a_format_that_may_reach_another_namespace_is_never_sent(erase, fna, drive):
    obstacle, sent = erase(fna=fna, **drive)
    assert "reaches every namespace" in obstacle and not sent
    assert erase(fna=4, **drive) == ("", [(2, 0x200)])


@pytest.mark.parametrize("drive", [{}, {"oacs": FORMAT | MANAGEMENT, "nn": 32, "allocated": (2,)}])
def test_a_drives_only_namespace_is_formatted_whatever_the_scope(erase, drive):
    assert erase(fna=3, **drive) == ("", [(2, 0x200)])


def test_the_format_and_its_protection_are_kept(erase):
    """Format 21h, with extended metadata, and type 3 protection in its first bytes."""
    assert erase(form=(0x51, 0x0B))[1] == [(2, 0x2371)]


def test_a_drive_may_decline_to_format_but_not_fail_to(erase):
    assert erase(oacs=0) == ("the drive has no Format NVM", [])
    assert "answered Format NVM" in erase(status=0x4286)[0]
    with pytest.raises(NvmeError, match="internal error"):
        erase(status=6)
