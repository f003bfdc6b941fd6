"""The read-only check of a drive in use, on a file."""

import errno
import os
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tutti_qual.access import sampling
from tutti_qual.recorder import Recorder
from tutti_qual.suites.safe.test_reads import (
    test_every_namespace_reads_from_its_first_block_to_its_last as check,
)

SIZE, BLOCK = 256 << 20, 4096


class Clock:
    """Stands for `time`. Only reads and rests pass any."""

    def __init__(self):
        self.now, self.read_seconds, self.reads, self.bad = 0.0, 1e-4, [], lambda offset: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    made, real = Clock(), os.preadv

    def preadv(fd, buffers, offset):
        made.reads.append(offset)
        made.now += made.read_seconds
        return made.bad(offset) or real(fd, buffers, offset)

    monkeypatch.setattr(sampling, "time", made)
    monkeypatch.setattr(os, "preadv", preadv)
    monkeypatch.setattr(os, "O_DIRECT", 0)
    return made


@pytest.fixture
def disk(tmp_path):
    with open(tmp_path / "disk", "wb") as file:
        file.truncate(SIZE)
    return SimpleNamespace(path=tmp_path / "disk", block_size=BLOCK)


def checked(disk):
    record = Recorder()
    check([disk], "drive", SimpleNamespace(in_vm=False, seed=1), record)
    return record, {each["name"]: each["value"] for each in record.measurements}


@pytest.mark.parametrize("blocks", [32, 33, 5000, 1 << 33])
def test_the_places_span_the_disk_with_no_wide_gap(blocks):
    found = sampling.places(blocks, 32, 100, seed=0)
    assert {0, blocks - 32} == set(found[:2]) and max(found) == blocks - 32
    assert all(b - a <= blocks / 49 + 32 for a, b in pairwise(sorted(found)))


def test_figures_from_unwritten_blocks_say_so(disk, clock):
    record, figures = checked(disk)
    assert "reads.unwritten.latency_p99" in figures and "reads.latency_p99" not in figures
    assert "blank wherever it was read" in record.notes[0]
    with open(disk.path, "r+b") as file:
        file.write(b"data")
    record, figures = checked(disk)
    assert figures["reads.latency_max"] == pytest.approx(100, rel=0.02) and not record.notes
    assert " 1 held data" in record.environment["drive reads"]


@pytest.mark.parametrize("read_seconds", [1e-5, 0.05])
def test_the_reads_leave_the_drive_to_its_users(disk, clock, read_seconds):
    clock.read_seconds = read_seconds
    record, _ = checked(disk)
    assert len(clock.reads) / clock.now < 201 and clock.now < 31
    assert len(clock.reads) * read_seconds / clock.now < 0.101
    assert ("left out" in record.environment["drive reads"]) == (read_seconds > 0.01)


def unreadable_end(offset):
    if offset + sampling.READ_BYTES == SIZE:
        raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize(
    ("bad", "seconds", "said"),
    [
        (unreadable_end, 1e-4, "32 blocks at LBA 65504 of .*: Input/output error"),
        (lambda offset: sampling.READ_BYTES, 1e-4, "without filling its buffer"),
        (lambda offset: BLOCK, 1e-4, "without filling its buffer"),
        (lambda offset: None, 9, "took 9.0 s"),
    ],
)
def test_a_bad_read_fails_the_check(disk, clock, bad, seconds, said):
    clock.bad, clock.read_seconds = bad, seconds
    with pytest.raises(AssertionError, match=said) as caught:
        checked(disk)
    assert str(caught.value).count(" at LBA ") <= 2 * sampling.MOST_FAULTS
