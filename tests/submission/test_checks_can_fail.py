"""Each submission check, shown failing on a defect that it exists to find."""

import shutil

import pytest

from tutti_native.errors import DeadlineError
from tutti_native.nvme.pattern import CorruptionError, new_write
from tutti_native.softctrl import Faults, ProtocolError, RingWatch
from tutti_native.submit import Extent, Opcode, SoftDrive, Volume, WrongData, fence, kernels, volume
from tutti_native.submit.fence import Fence, Published
from tutti_native.submit.layerwise import Layerwise
from tutti_qual.suites.common.submission_io import (
    MIB,
    Rig,
    blocks,
    check_striping,
    check_top_of_the_drive,
)
from tutti_qual.suites.common.submission_ladder import climb_rounds
from tutti_qual.suites.common.submission_reports import EMULATED_WORKLOAD, check_fence


@pytest.fixture
def seed_defect(tmp_path, monkeypatch):
    def seed(name, sound, broken):
        for source in (*kernels.HERE.glob("*.cu*"), kernels.HERE / "wire.h"):
            shutil.copy(source, tmp_path)
        text = (tmp_path / name).read_text()
        assert sound in text
        (tmp_path / name).write_text(text.replace(sound, broken))
        monkeypatch.setattr(volume, "SUBMIT", tmp_path / "submit.cu")

    return seed


def test_fence_test_fails_when_the_doorbell_overtakes(host, recorder, monkeypatch):
    trial = fence.trial
    weakened = {Fence.SYSTEM: Fence.DOORBELL_FIRST}
    monkeypatch.setattr(fence, "trial", lambda a, kind, n: trial(a, weakened.get(kind, kind), n))
    with pytest.raises(AssertionError, match="were stale when their doorbell rang"):
        check_fence(host, recorder, "host")
    counts = {each["name"]: each["value"] for each in recorder.measurements}
    assert counts["host.fence.stale_system"] == counts["host.fence.commands"] > 0


def test_only_a_silent_control_is_a_blind_spot():
    controls = {Fence.NONE: Published(1000, 7, 1), Fence.DEVICE: Published(1000, 0, 1)}
    (note,) = fence.blind_spots(controls)
    assert "could not have detected a system fence that only has device scope" in note


def test_fence_kernel_gives_up_on_a_watcher_that_stopped(host, monkeypatch):
    def stopped(*arguments, **options):
        watch = RingWatch(*arguments, **options)
        watch.close()
        return watch

    monkeypatch.setattr(fence, "RingWatch", stopped)
    with pytest.raises(DeadlineError, match=r"ring 0 waited 0\.1 s for the CPU"):
        fence.publish(host, Fence.SYSTEM, 1000, fence.Layout(1, 4, 16, 1), timeout=0.1)


def test_striping_check_sees_a_wrong_layout_that_reads_back_well(host, seed_defect):
    seed_defect("command.cuh", " + request.rotation", "")
    drives = [SoftDrive(host, 2 * MIB) for _ in range(2)]
    Rig(Volume(host, drives, stripe_unit=4096)).round_trip(blocks(8))
    with pytest.raises(CorruptionError):
        check_striping(host, drives)


def test_top_check_sees_an_lba_that_is_cut_in_reads_and_writes_alike(host, seed_defect):
    drive = SoftDrive(host, 8 * MIB)
    check_top_of_the_drive(host, drive)
    seed_defect("command.cuh", "{data.high, lba}", "{data.high, lba % 1024}")
    Rig(Volume(host, [drive])).round_trip([Extent(7 * MIB, 4096)])
    with pytest.raises(WrongData, match="misplaced"):
        check_top_of_the_drive(host, drive)


def test_controller_sees_a_kernel_that_assumes_contiguous_pages(host, seed_defect):
    seed_defect(
        "command.cuh", "pages[offset / IO_MAP_PAGE] + offset % IO_MAP_PAGE", "*pages + offset"
    )
    drive = SoftDrive(host, MIB)
    with pytest.raises(Exception, match="data transfer error"):
        Rig(Volume(host, [drive])).write(blocks(32))
    with pytest.raises(ProtocolError, match="leaves the memory mapped"):
        drive.controller.check()


def test_one_wrong_byte_is_found(host):
    drive = SoftDrive(host, MIB)
    rig = Rig(Volume(host, [drive]))
    write = rig.write(blocks(8))
    drive.media.view[8 * 4096 - 1] ^= 1
    with pytest.raises(WrongData, match=r"^1 of 4096 words .* offset 32760 "):
        rig.check(blocks(8), write)


def test_data_cannot_pass_twice(host):
    rig = Rig(Volume(host, [SoftDrive(host, MIB)]))
    batch, write = rig.volume.batch(Opcode.READ, blocks(2)), new_write()
    rig.contents.fill(batch, rig.buffer, write, rig.stream)
    rig.contents.verify(batch, rig.buffer, write, rig.stream)
    assert rig.contents.finish() == batch.size
    rig.contents.verify(batch, rig.buffer, write, rig.stream)
    with pytest.raises(WrongData, match="the data never arrived"):
        rig.contents.finish()


def test_ladder_fails_on_a_misplaced_write(host, recorder):
    drive = SoftDrive(host, 8 * MIB, depth=16)
    drive.controller.inject(Faults(misplace_at=35))
    with pytest.raises(WrongData):
        climb_rounds(host, drive, 1, recorder)


@pytest.mark.parametrize("lane", ["read", "write"])
def test_layerwise_fails_on_one_misplaced_tensor(host, monkeypatch, lane):
    drive = SoftDrive(host, 4 * MIB)
    layerwise = Layerwise(host, [drive], EMULATED_WORKLOAD)
    layerwise.prepare()
    work = layerwise.workload
    commands = 2 * work.chunks * work.layers
    monkeypatch.setattr(layerwise, "_calibrate", lambda: (1, 0.001))
    drive.controller.inject(Faults(misplace_at={"read": 1, "write": commands}[lane]))
    with pytest.raises(WrongData):
        layerwise.run()


def test_layerwise_fails_when_compute_does_not_wait_for_its_read(host, monkeypatch):
    drive = SoftDrive(host, 4 * MIB)
    layerwise = Layerwise(host, [drive], EMULATED_WORKLOAD)
    layerwise.prepare()
    monkeypatch.setattr(layerwise, "_calibrate", lambda: (1, 0.001))
    monkeypatch.setattr(layerwise._streams["compute"], "wait", lambda event: None)
    drive.controller.inject(Faults(delay_us=50_000))
    with pytest.raises(WrongData, match="never arrived"):
        layerwise.run()
