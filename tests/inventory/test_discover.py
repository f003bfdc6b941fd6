import pytest

from tests.inventory.fake_machine import DRIVE, GPU
from tutti_native.accel.detect import Found, Probe
from tutti_native.pci import Bdf
from tutti_qual.host.discovery import draft
from tutti_qual.host.drives import Drive
from tutti_qual.host.usage import UNKNOWN, Use
from tutti_qual.inventory.model import Gpu, Host, Target

BDF = Bdf(0, 3, 0, 0)


@pytest.mark.parametrize("serial", ["0012", 'a"b}, scratch: true', "null", None])
def test_the_draft_loads_with_no_drive_scratch(fake, load, serial):
    fake.drive(DRIVE)
    fake.gpu("pci0000:00/0000:00:02.0", driver="vfio-pci")
    fake.gpu(GPU)
    fake.gpu("pci0000:80/0000:80:02.0", vendor=0x9999, driver="METAX")
    text = draft("rack1", fake.fabric(), [(Drive(BDF, "nvme", serial=serial), [])])
    gpus = (Gpu(0, "cuda"), Gpu(0, "maca"))
    assert load(text).hosts == {"rack1": Host("rack1", gpus=gpus, targets=(Target(BDF, serial),))}
    assert "no sign of use" in text


def test_a_gpu_gets_the_index_that_its_runtime_gives_it(fake, load):
    fake.gpu("pci0000:00/0000:00:02.0")
    fake.gpu(GPU)
    listed = (Found(0, "H100", "0000:04:00.0"),)
    text = draft("rack1", fake.fabric(), [], [Probe("cuda", listed), Probe("hip", listed)])
    assert load(text).hosts["rack1"].gpus == (Gpu(0, "cuda"),)
    assert "0000:00:02.0: NVIDIA GPU that its runtime does not list" in text


def test_uses_are_noted_and_stay_comments(fake, load):
    uses = [
        Use("mounted", "nvme0n1", "is mounted at /a\n    disposable: true", "Unmount it"),
        Use(UNKNOWN, "nvme0n2", "cannot be read", "Unlock it"),
    ]
    text = draft("rack1", fake.fabric(), [(Drive(BDF, "nvme"), uses)])
    assert "# IN USE: nvme0n1 is mounted at /a" in text
    assert "# unknown: nvme0n2 cannot be read" in text
    assert "no sign of use" not in text
    assert not load(text).hosts["rack1"].disposable


def test_a_bare_machine_with_an_odd_name_still_gives_a_valid_entry(fake, load):
    assert load(draft("(none)", fake.fabric(), [])).hosts == {"localhost": Host("localhost")}
