"""The binding, against stand-in libraries and, as far as it goes without a GPU, NVIDIA's own."""

import errno
import os
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tutti_native.accel import Accelerator
from tutti_native.accel.detect import child_environment
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.gds._gds import ffi
from tutti_native.gds.counters import Counters, counters
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import FEATURES, FLAVOURS
from tutti_native.gds.library import Driver, GdsLibrary, Properties
from tutti_native.gds.queued import Batch, FileStream, Transfer
from tutti_native.gds.results import Cause, GdsError
from tutti_native.gds.verify import Landing, WrongDataError, fresh_data
from tutti_native.process import run


@pytest.fixture
def opened(install, tmp_path):
    """A driver, a registered file of 8 KiB and a buffer for it."""
    with ExitStack() as stack:

        def use(profile, **settings):
            install(profile, **settings)
            accel, scratch = (
                stack.enter_context(Accelerator()),
                stack.enter_context(Scratch(tmp_path)),
            )
            driver = stack.enter_context(Driver(GdsLibrary(FLAVOURS[profile])))
            data, landing = fresh_data(8192), Landing(accel, 8192)
            file = driver.register_file(scratch.open(scratch.file(data)))
            return SimpleNamespace(accel=accel, driver=driver, data=data, to=landing, file=file)

        yield use


@pytest.mark.parametrize("profile", FLAVOURS)
def test_each_library_reads_into_part_of_a_registered_buffer(opened, profile):
    rig = opened(profile)
    rig.driver.register_buffer(rig.to.whole)
    part = rig.to.buffer.part(100, 5000)
    assert rig.driver.base_of(part)[1] == part.address - rig.to.whole.address
    assert rig.file.read(part, 7) == 5000
    rig.to.check_parts([(part, rig.data[7:5007])])


@pytest.mark.parametrize(
    ("profile", "version", "name", "features"),
    [
        ("cuda", "1.15", "cuFile 1.15", "properties batches streams statistics"),
        ("hip", "0.2", "hipFile 0.2.1", "streams"),
        ("hip", "0.4", "hipFile 0.4.1", "properties streams"),
        ("hip", "0.10", "hipFile 0.10.1", "properties batches streams statistics"),
        ("musa", "", "muFile", "streams"),
        ("maca", "", "mcFile", "streams"),
    ],
)
def test_features_follow_the_version(install, profile, version, name, features):
    install(profile, version=version)
    library = GdsLibrary(FLAVOURS[profile])
    assert (str(library), list(filter(library.has, FEATURES))) == (name, features.split())


@pytest.mark.parametrize(
    ("profile", "version", "result", "cause", "code", "words"),
    [
        ("hip", "0.2", -1, Cause.ERRNO, errno.EIO, "EIO"),
        ("hip", "0.2", -5013, Cause.LIBRARY, 5013, "wrong type"),
        ("hip", "0.2", -5011, Cause.LIBRARY, 5011, "GPU driver"),
        ("hip", "0.6", -999, Cause.GPU, 999, "runtime"),
        ("hip", "0.7", -999, Cause.UNDOCUMENTED, -999, "no count"),
        ("hip", "0.7", -5039, Cause.LIBRARY, 5039, "look it up"),
        ("cuda", "1.15", -5039, Cause.LIBRARY, 5039, "batch"),
        ("cuda", "1.15", -5, Cause.UNDOCUMENTED, -5, "as an errno, EIO"),
        ("cuda", "1.15", -1, Cause.ERRNO, errno.EIO, "EIO"),
        ("musa", "", -7, Cause.LIBRARY, 7, "muFile's header"),
        ("musa", "", -1, Cause.LIBRARY, 1, "muFile's header"),
        ("maca", "", -5013, Cause.LIBRARY, 5013, "mcFile's header"),
    ],
)
def test_each_class_of_result_is_decoded(opened, profile, version, result, cause, code, words):
    rig = opened(profile, version=version, result=result)
    with pytest.raises(GdsError, match=f"FileRead of 8192 bytes at 0 .*{words}") as caught:
        rig.file.read(rig.to.buffer, 0)
    assert (caught.value.cause, caught.value.code) == (cause, code)


@pytest.mark.parametrize(
    ("profile", "fault", "words"),
    [
        ("hip", "no-driver", "library code 5033: the driver could not"),
        ("hip", "gpu-driver", "GPU error 999"),
        ("maca", "gpu-driver", "library code 5011"),
    ],
)
def test_the_error_structure_is_decoded(opened, profile, fault, words):
    with pytest.raises(GdsError, match=f"FileDriverOpen failed with {words}"):
        opened(profile, fault=fault)


@pytest.mark.parametrize(("profile", "version"), [("cuda", 1.18), ("cuda", 1.19), ("hip", 0.7)])
def test_properties_and_counters_are_read_at_each_vendors_offsets(opened, profile, version):
    rig = opened(profile, path="direct", version=version)
    assert rig.driver.properties() == Properties(True, False, True, 100)
    before = counters(rig.driver.library)
    for offset in (0, 0, 1):
        rig.file.read(rig.to.buffer, offset)
    assert counters(rig.driver.library).since(before) == Counters(nvfs=2, posix=1, unaligned=1)


@pytest.mark.parametrize(("profile", "version"), [("cuda", 1.21), ("cuda", 2.0), ("hip", 0.8)])
def test_an_unknown_layout_is_not_read(opened, profile, version):
    with pytest.raises(SetupError, match=r"layout of the statistics .* is unknown"):
        counters(opened(profile, version=version).driver.library)


@pytest.mark.parametrize("profile", ["musa", "maca"])
def test_the_look_alikes_read_on_a_stream(opened, profile):
    rig = opened(profile)
    clutter = [ffi.new("struct gds_descriptor *") for _ in range(64)]  # would reuse a freed one
    transfer = Transfer(rig.file, rig.to.buffer, 0)
    with FileStream(rig.driver, rig.accel.stream()) as queue:
        queue.submit([transfer])
        if profile == "musa":
            with pytest.raises(ValueError, match="multiples of 4096"):
                queue.submit([Transfer(rig.file, rig.to.buffer, len(clutter))])
    transfer.require()
    rig.to.check(rig.data)


@pytest.mark.parametrize(
    ("profile", "version", "fault", "words"),
    [("cuda", 1.15, "own-errno", "library code 5022"), ("hip", 0.2, "no-errno", "GPU error 1")],
)
def test_minus_one_does_not_always_come_with_an_errno(opened, profile, version, fault, words):
    rig = opened(profile, version=version, result=-1, fault=fault)
    with pytest.raises(GdsError, match=words):
        rig.file.read(rig.to.buffer, 0)


def test_an_old_hipfile_is_not_given_a_batch_that_it_could_never_end(opened):
    driver = opened("hip", version="0.4").driver
    assert driver.properties() is None
    with pytest.raises(SetupError, match="no usable batches"):
        Batch(driver, 1)


def test_mufile_is_not_asked_to_register_what_it_cannot(opened):
    rig = opened("musa")
    for buffer in (rig.to.buffer.part(1, 4096), rig.accel.malloc((16 << 20) + 4096, 4096)):
        with pytest.raises(ValueError, match="whole pages"):
            rig.driver.register_buffer(buffer)


def test_a_closed_driver_leaves_no_handle_to_use(opened):
    rig = opened("hip")
    rig.driver.close()
    with pytest.raises(ValueError, match="no longer registered"):
        rig.file.read(rig.to.buffer, 0)


@pytest.mark.parametrize(("fault", "byte"), [("corrupt", 4096), ("overrun", 8192)])
def test_a_wrong_byte_is_found_in_the_data_and_in_the_guard(opened, fault, byte):
    rig = opened("hip", fault=fault)
    assert rig.file.read(rig.to.buffer, 0) == 8192
    with pytest.raises(WrongDataError, match=f"byte {byte} is"):
        rig.to.check(rig.data)


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        (Batch, {"fault": "short"}, "short count 8191"),
        (Batch, {"fault": "timed-out"}, "its state is timeout"),
        (Batch, {"fault": "foreign-cookie"}, "cookie of no transfer"),
        (Batch, {"result": -5017}, "library code 5017"),
        (FileStream, {"fault": "short"}, "short count 8191"),
        (FileStream, {"fault": "never-stored"}, "no result was stored"),
        (FileStream, {"result": -1}, "undocumented result -1"),
        (FileStream, {"result": 9000}, "8192 bytes were due"),
    ],
)
def test_a_queued_transfer_that_went_wrong_says_how(opened, kind, settings, words):
    rig = opened("cuda", **settings)
    transfer = Transfer(rig.file, rig.to.buffer, 0)
    queue = kind(rig.driver, 1 if kind is Batch else rig.accel.stream())
    queue.submit([transfer])
    with pytest.raises(GdsError, match=words):
        queue.wait()
        transfer.require()


def test_a_batch_that_never_ends_meets_its_deadline(opened):
    rig = opened("cuda", fault="never-reaped")
    batch, transfers = Batch(rig.driver, 1), [Transfer(rig.file, rig.to.buffer, 0)]
    batch.submit(transfers)
    with pytest.raises(ValueError, match="not 1"):
        batch.submit(transfers)
    with pytest.raises(DeadlineError, match="queued read of 8192 bytes"):
        batch.wait(0.01)


@pytest.mark.parametrize(
    ("profile", "fault", "size", "room"),
    [
        ("cuda", "", 4096, 100),
        ("cuda", "", 256 << 10, 64),
        ("cuda", "", 4 << 20, 1),
        ("cuda", "small-pool", 4097, 2),
        ("cuda", "small-pool", 32 << 10, 1),
        ("hip", "small-pool", 256 << 10, 100),
    ],
)
def test_a_batch_never_waits_for_a_bounce_buffer(opened, profile, fault, size, room):
    rig = opened(profile, version="1.15", fault=fault)
    batch, transfer = Batch(rig.driver, 100), Transfer(rig.file, rig.accel.malloc(size), 0)
    with pytest.raises(ValueError, match=f"for {room} of these"):
        batch.submit([transfer] * 101)
    batch.submit([transfer])
    assert batch.room_for([transfer] * 101) == room - 1


REAL = """
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.results import GdsError
library = GdsLibrary(CUFILE)
try:
    Driver(library).close()
except GdsError as error:
    print(error)
print(library, library.emulated, library.symbol("DriverClose"), library.log.path.exists())
"""


def test_the_real_cufile_leaves_no_log_behind(tmp_path, monkeypatch):
    monkeypatch.delenv("CUFILE_LOGFILE_PATH", raising=False)
    settings = {**child_environment(), "TMPDIR": str(tmp_path)}
    output = run([sys.executable, "-c", REAL], cwd=tmp_path, env=settings, timeout=120).stdout
    assert "cuFile 1." in output and "False cuFileDriverClose_v2 True" in output
    assert os.listdir(tmp_path) == []
