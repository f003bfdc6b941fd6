"""The health checks, on drives and links that QEMU cannot play."""

from types import SimpleNamespace

import pytest

from tutti_native.nvme import identify
from tutti_native.pci import Bdf
from tutti_qual.drive.health import Controller, ErrorWatch, LinkError, MediaError
from tutti_qual.inventory.model import Target
from tutti_qual.recorder import Recorder
from tutti_qual.suites.safe import test_health as suite

BDF = Bdf.parse("08:00.0")


class Canned(Controller):
    def __init__(self, page=b"", result=0):
        self.answer = result, page.ljust(4096, b"\0")

    def _ask(self, *_):
        return self.answer


@pytest.mark.parametrize("where", ["port", "port/drive"])
@pytest.mark.parametrize("severity", ["correctable", "nonfatal", "fatal"])
def test_a_new_aer_error_on_the_path_fails_once(tmp_path, where, severity):
    (tmp_path / "port/drive").mkdir(parents=True)
    counters = tmp_path / where / f"aer_dev_{severity}"
    counters.write_text("RxErr 5\nTOTAL_ERR_COR 5\n")
    watch = ErrorWatch(BDF, tmp_path / "port/drive", 0)
    watch.check_link()
    counters.write_text("RxErr 7\nTOTAL_ERR_COR 7\n")
    with pytest.raises(LinkError, match=f"2 {severity} errors"):
        watch.check_link()
    watch.check_link()


def test_old_media_errors_pass_and_new_ones_fail(tmp_path):
    watch = ErrorWatch(BDF, tmp_path, 3)
    watch.check_media(3)
    with pytest.raises(MediaError, match="from 3 to 4"):
        watch.check_media(4)


def test_the_grant_is_the_smaller_of_the_two_counts():
    assert Canned(result=7 << 16 | 63).granted_queues() == 8


def test_a_critical_warning_fails_the_smart_test():
    with pytest.raises(AssertionError, match=r"spare capacity .* read-only"):
        suite.test_smart_raises_no_critical_warning(Canned(b"\x09"), BDF, Recorder())


@pytest.mark.parametrize(("serial", "says"), [("OTHER", "inventory says"), ("\x01", "ASCII")])
def test_a_wrong_or_garbled_serial_fails_the_identity_test(serial, says):
    drive = SimpleNamespace(identity=lambda: identify.Controller(1, serial, "m", "f", 0, 0, 1, 0))
    site = SimpleNamespace(target=Target(BDF, "S1"))
    with pytest.raises(AssertionError, match=says):
        suite.test_the_drive_identifies_itself_as_the_one_named(drive, BDF, site)
