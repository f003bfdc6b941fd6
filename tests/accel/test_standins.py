"""The HIP, MUSA and MACA paths, against stand-in SDKs."""

import shutil
import sys
from dataclasses import replace

import pytest

from tutti_native.accel import VENDORS, Accelerator, AccelError, Compiler, Runtime, ffi
from tutti_native.accel.compiler import FLAGS_VARIABLE
from tutti_native.accel.constants import Constants
from tutti_native.accel.detect import Found, child_environment, probe
from tutti_native.accel.library import DRIVER_DIR_VARIABLE, MissingLibraryError, find_library
from tutti_native.accel.runtime import address_of
from tutti_native.accel.survey import survey
from tutti_native.device import DEVICE_DIR
from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_qual.suites.common.launch import LaunchContract
from tutti_qual.suites.common.runtime import RuntimeContract

from .standin import SDKS, write

MUSA = VENDORS["musa"]


@pytest.fixture(scope="module")
def runtimes():
    return {}


@pytest.fixture(params=SDKS)
def accel(request, install, runtimes, monkeypatch):
    """The second of a stand-in's two devices."""
    install(request.param)
    monkeypatch.setenv("STANDIN_DEVICES", "2")
    if request.param not in runtimes:
        runtimes[request.param] = Runtime(VENDORS[request.param])
    with Accelerator(runtimes[request.param], 1) as opened:
        yield opened


class TestContracts(RuntimeContract, LaunchContract):
    pass


def test_stand_in_is_known_for_one(accel):
    assert (accel.emulated, accel.name, str(accel.bdf)) == (True, "Stand-in 1", "fffe:01:00.0")


def test_each_accelerator_selects_its_own_device(accel):
    with Accelerator(accel.runtime, 0) as other:
        seen = ffi.new("int[3]")
        for place, each in enumerate((accel, other, accel)):
            each.call("GetDevice", seen + place)
    assert list(seen) == [1, 0, 1]


def test_io_memory_is_asked_for_with_the_vendors_flag(accel, monkeypatch):
    monkeypatch.setenv("STANDIN_FAULT", "no-io-memory")
    memory = ffi.new("char[64]")
    accel.register(address_of(memory), 64).close()
    with pytest.raises(AccelError, match=r"HostRegister failed with \d+: not supported"):
        accel.register(address_of(memory), 64, io=True)


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("nameless", RuntimeContract.test_properties_name_the_device),
        ("accepts-null", RuntimeContract.test_copies_refuse_null),
        ("short-copy", RuntimeContract.test_device_to_device_copy_moves_exactly_its_length),
    ],
)
def test_contract_fails_a_faulty_runtime(accel, monkeypatch, fault, check):
    monkeypatch.setenv("STANDIN_FAULT", fault)
    with pytest.raises(AssertionError):
        check(None, accel)


class TestFaultyStreams:
    kernels, flag = LaunchContract.kernels, LaunchContract.flag

    def test_contract_fails_a_stream_that_ignores_events(self, accel, kernels, flag, monkeypatch):
        monkeypatch.setenv("STANDIN_FAULT", "never-waits")
        with pytest.raises(AssertionError):
            LaunchContract().test_stream_waits_for_an_event_of_another(accel, kernels, flag)


def test_unconfirmed_numbers_come_from_the_headers(install):
    install("maca")
    constants = Constants(VENDORS["maca"])
    assert (constants["ErrorNotReady"], constants["properties.name"]) == (34, 24)
    with pytest.raises(SetupError, match="has no mcDeviceAttributeHostNativeAtomicSupported"):
        constants["DevAttrHostNativeAtomicSupported"]


def test_without_headers_nothing_is_guessed():
    with pytest.raises(SetupError, match=r"cannot read absent\.h.*MUSA_HOME"):
        Constants(replace(MUSA, header="absent.h"))["StreamNonBlocking"]


def test_unknown_image_flag_is_not_guessed_and_can_be_given(install, monkeypatch):
    install("musa")
    monkeypatch.setenv("STANDIN_HELP", "--something-else")
    compiler, source = Compiler(MUSA, "mp_22"), DEVICE_DIR / "clock.cu"
    with pytest.raises(SetupError, match=FLAGS_VARIABLE):
        compiler.compile(source)
    monkeypatch.setenv(FLAGS_VARIABLE, " ".join(SDKS["musa"].demanded_flags))
    assert compiler.compile(source).stat().st_size


@pytest.mark.parametrize("name", SDKS)
def test_child_finds_the_devices(install, monkeypatch, name):
    install(name)
    monkeypatch.setenv("STANDIN_FAULT", "chatter")
    assert probe(VENDORS[name]).devices == (Found(0, "Stand-in 0", "fffe:00:00.0"),)


@pytest.mark.parametrize(
    ("fault", "seconds", "problem"), [("abort", 60, "Aborted"), ("hang", 1, "hung for 1 s")]
)
def test_runtime_that_dies_or_hangs_harms_only_the_child(
    install, monkeypatch, fault, seconds, problem
):
    install("musa")
    monkeypatch.setenv("STANDIN_FAULT", fault)
    answer = probe(MUSA, seconds)
    assert answer.broken
    assert problem in answer.problem


def test_library_name_does_not_prove_the_maker(install, monkeypatch, tmp_path):
    install("hip")
    monkeypatch.setattr(Bdf, "sysfs", tmp_path)
    write(tmp_path / "vendor", "0x1002\n")
    assert survey(VENDORS["hip"]).devices
    write(tmp_path / "vendor", "0x9999\n")
    assert "another maker's (PCI vendor 0x9999)" in survey(VENDORS["hip"]).problem


def test_library_is_found_in_a_wheel(install, monkeypatch, tmp_path):
    wheel = tmp_path / "nvidia/cu13/lib/libfromwheel.so.13"
    wheel.parent.mkdir(parents=True)
    shutil.copy(install("maca") / "lib/libmcruntime.so", wheel)
    with pytest.raises(MissingLibraryError, match="CUDA_HOME"):
        find_library(VENDORS["cuda"], [wheel.name])
    monkeypatch.syspath_prepend(tmp_path)
    assert find_library(VENDORS["cuda"], [wheel.name]).file_of("mcMalloc") == wheel


def test_damaged_library_is_broken_not_absent(monkeypatch, tmp_path):
    write(tmp_path / "lib/libmcruntime.so", "not a library" * 10)
    monkeypatch.setenv("MACA_PATH", str(tmp_path))
    answer = probe(VENDORS["maca"])
    assert answer.broken
    assert "invalid ELF header" in answer.problem


def driver_in_use(folder, **environment):
    script = (
        "from tutti_native.accel import Accelerator;"
        "print(Accelerator('musa').runtime.file_of('ModuleLoadData'))"
    )
    environment |= {**child_environment(), DRIVER_DIR_VARIABLE: str(folder)}
    child = run([sys.executable, "-c", script], timeout=60, check=False, env=environment)
    return child.stdout.strip() or child.stderr.splitlines()[-1]


def test_private_driver_folder_is_used_and_confirmed(install, tmp_path):
    system = install("musa") / "lib/libmusa.so.1"
    assert driver_in_use("") == str(system)
    assert f"{tmp_path} holds no libmusa.so.1" in driver_in_use(tmp_path)
    private = shutil.copy(system, tmp_path)
    assert driver_in_use(tmp_path) == private
    assert f"{system} is mapped, but" in driver_in_use(tmp_path, LD_PRELOAD=str(system))
