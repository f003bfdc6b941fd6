"""The HOST runtime's threads, and the guards of the Python interface."""

import os
from pathlib import Path

import pytest

from tutti_native.accel import Accelerator, AccelError, Module, u32, u64
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.process import run

from .standin import HOST_RUNTIME

SOURCE = Path(__file__).with_name("sanitized.cu")


@pytest.fixture
def kernels(accel):
    return accel.load(SOURCE)


def test_thread_sanitizer_passes_the_runtime_and_catches_a_racy_kernel(accel, tmp_path):
    sanitize, program = ["-g", "-fsanitize=thread"], tmp_path / "sanitized"
    sources = [SOURCE.with_suffix(".c"), *HOST_RUNTIME.glob("*.c")]
    run(["gcc", *sanitize, f"-I{HOST_RUNTIME}", *sources, "-o", program], timeout=120)
    # Without setarch -R, older sanitizers cannot place their shadow on recent kernels.
    command = ["setarch", "-R", program, accel.compiler.compile(SOURCE, flags=sanitize)]
    assert run([*command, "1"], timeout=120).stdout.split() == [str(2 * 10 * sum(range(16)))]
    assert "data race" in run([*command, "0"], timeout=120, check=False).stderr


def test_threads_that_left_do_not_hold_up_a_barrier(accel, kernels):
    total = accel.zeros(4)
    kernels["leave_early"].run(9, 21, total)
    assert total.read() == u32(9 * 11)


def test_wait_has_a_deadline_and_a_free_waits_for_the_kernel(accel, kernels):
    stream, ended, other = accel.stream(), accel.pinned(4), accel.malloc(4)
    kernels["linger"].launch(stream, 1, 1, u64(accel.ticks(1)), ended)
    with pytest.raises(DeadlineError, match="waiting for the slow kernel on host device 0"):
        stream.synchronize(0, "the slow kernel")
    other.close()
    assert ended.read() == u32(1)


def test_wrong_arguments_and_shapes_are_refused(accel, kernels):
    total = accel.zeros(4)
    with pytest.raises(TypeError, match=r"\[8, 4\] bytes, not \[8, 8\]"):
        kernels["sum"].run(1, 16, total, u64(1))
    with pytest.raises(TypeError, match="wrap it in u32"):
        kernels["sum"].run(1, 16, total, 1)
    for blocks, threads in [(0, 16), (1, 0), (1, 1025)]:
        with pytest.raises(AccelError, match="invalid argument"):
            kernels["sum"].run(blocks, threads, total, u32(1))
    with pytest.raises(KeyError, match="only sum, leave_early"):
        kernels["product"]
    with pytest.raises(AccelError, match="cannot be loaded"):
        Module(accel, b"not an image", [])


@pytest.mark.parametrize("kind", ["malloc", "pinned"])
def test_buffer_is_aligned_bounded_and_dead_once_closed(accel, kind):
    buffer = getattr(accel, kind)(16, align=65536)
    assert buffer.address % 65536 == 0
    buffer.fill(1)
    tail = buffer.part(12)
    tail.write(b"abcd")
    assert buffer.read(10) == b"\1\1abcd"
    for attempt in (lambda: tail.write(b"abcde"), lambda: buffer.read(-1), lambda: buffer.part(17)):
        with pytest.raises(ValueError, match="do not fit"):
            attempt()
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        tail.read()


def test_impossible_allocation_is_an_error(accel):
    with pytest.raises(AccelError, match="out of memory"):
        accel.malloc(1 << 60)


def test_closing_leaves_no_file_open():
    def use():
        with Accelerator() as accel:
            accel.load(SOURCE)["sum"].run(8, 16, accel.zeros(4), u32(1))
        return len(os.listdir("/proc/self/fd"))

    assert use() == use()


@pytest.mark.parametrize(
    ("profile", "index", "complaint"), [("tpu", 0, "Choose from"), ("host", 1, "no host device 1")]
)
def test_unknown_profile_or_device_is_refused(profile, index, complaint):
    with pytest.raises(SetupError, match=complaint):
        Accelerator(profile, index)
