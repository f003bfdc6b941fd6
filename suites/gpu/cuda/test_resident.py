"""Kernels that stay on the GPU. Each has a stop flag and a time limit of its own."""

import mmap
import statistics
import struct
import time

import pytest

from tutti_native.accel import AccelError, Module, u64
from tutti_native.cuda.context import Context
from tutti_native.cuda.driver import RuleError, UnsupportedError
from tutti_native.cuda.mailbox import FIELDS
from tutti_native.cuda.program import ABI_GLOBAL, Program
from tutti_native.cuda.rules import SHARED_WITHOUT_OPT_IN, Shape
from tutti_native.waiting import wait_until

pytestmark = pytest.mark.gpu

LIMIT = 30


def started(program):
    program.start(LIMIT)
    program.wait_ready()
    return program


def multiprocessors_used(context, cubin):
    """Fills the context with blocks, and counts the multiprocessors that they ran on."""
    with Program(context, cubin, "census", Shape(warps=8)) as single:
        shape = Shape(warps=8, blocks=single.occupancy * context.granted)
    program = started(Program(context, cubin, "census", shape))
    program.stop()
    counts = memoryview(program.scratch.read(4)).cast("I")
    assert sum(counts) == shape.blocks
    return sum(map(bool, counts))


def test_launch_returns_at_once_and_the_stop_flag_ends_it(load):
    program = started(load("echo"))
    assert program.running()
    program.stop()
    assert not program.running()
    assert not program.mailbox["expired"]


def test_kernel_that_is_never_stopped_ends_at_its_time_limit(load):
    program = load("echo")
    program.start(time_limit=0.2)
    wait_until(lambda: not program.running(), LIMIT, "the kernel's own time limit")
    assert program.mailbox["expired"]


def test_closing_the_context_stops_its_programs(context, load):
    mailbox = started(load("echo")).mailbox
    context.close()
    assert (mailbox["stop"], mailbox["expired"], context.programs) == (1, 0, [])


def test_two_programs_answer_side_by_side(load):
    programs = [load("echo"), load("echo")]
    for program in programs:
        started(program)
    assert [each.mailbox.ask(5) for each in programs * 2] == [0xFFFFFFFA] * 4


@pytest.mark.measures("gpu{n}.mailbox.(round_trip|round_trip_p99)")
def test_mailbox_round_trip(cuda, load, record):
    mailbox, times = started(load("echo")).mailbox, []
    for request in range(20_000):
        began = time.perf_counter()
        reply = mailbox.ask(request)
        times.append((time.perf_counter() - began) * 1e6)
        assert reply == request ^ 0xFFFFFFFF
    cuts = statistics.quantiles(times, n=100)
    quartiles = (cuts[74] - cuts[24]) / 2 / cuts[49]
    record.measure(f"gpu{cuda.index}.mailbox.round_trip", cuts[49], "us", quartiles)
    record.measure(f"gpu{cuda.index}.mailbox.round_trip_p99", cuts[98], "us")
    atomics = cuda.attribute("HostNativeAtomicSupported")
    record.describe(f"gpu {cuda.index} host-native atomics", "yes" if atomics else "no")


def test_mailbox_is_a_file_that_another_mapping_can_drive(load):
    mailbox = started(load("echo")).mailbox
    with mailbox.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as other:
        struct.pack_into("<I", other, FIELDS["request"], 7)
        struct.pack_into("<I", other, FIELDS["request_number"], 1)
        wait_until(lambda: other[FIELDS["reply_number"]], LIMIT, "the reply")
        assert struct.unpack_from("<I", other, FIELDS["reply"]) == (0xFFFFFFF8,)


def test_primary_context_uses_every_multiprocessor(context, cubin):
    assert multiprocessors_used(context, cubin()) == context.total


@pytest.fixture
def lacks_green_contexts(cuda):
    try:
        Context(cuda, max(cuda.attribute("MultiProcessorCount") // 2, 1)).close()
    except UnsupportedError as error:
        return f"no green contexts: {error}"


@pytest.mark.needs("green_contexts")
@pytest.mark.parametrize("share", [8, 2], ids=["eighth", "half"])
def test_green_context_uses_only_the_multiprocessors_granted(cuda, cubin, record, share):
    asked = max(cuda.attribute("MultiProcessorCount") // share, 1)
    with Context(cuda, asked) as green:
        used = multiprocessors_used(green, cubin())
    figures = f"asked {asked}, granted {green.granted}, used {used} of {green.total}"
    record.describe(f"gpu {cuda.index} green context 1/{share}", figures)
    assert asked <= green.granted == used, figures


def test_more_multiprocessors_than_exist_are_refused(cuda):
    with pytest.raises(RuleError, match=r"^multiprocessors"):
        Context(cuda, cuda.attribute("MultiProcessorCount") + 1)


def test_block_of_the_most_threads_launches_and_a_larger_is_refused(cuda, context, load, record):
    record.describe(f"gpu {cuda.index} block limits", context.limits)
    warps = context.limits.threads // 32
    with pytest.raises(RuleError, match=r"^threads"):
        load("census", warps=warps + 1)
    assert started(load("census", warps=warps)).running()


@pytest.mark.parametrize("warps", [8, 9, 20, 32])
def test_register_cap_lets_a_greedy_kernel_launch(context, load, warps):
    program = started(load("use_registers", warps=warps))
    assert program.mailbox["reply"] == 32 * warps
    assert 0 < program.registers <= (program.shape.register_cap(context.limits) or 255)


def test_capped_kernel_reports_its_spill_as_local_bytes(load):
    assert load("use_registers", warps=32).local_bytes > load("use_registers").local_bytes


def test_shape_refused_for_registers_is_one_the_driver_rejects(cuda, context, cubin):
    with pytest.raises(RuleError, match=r"^registers"):
        Program(context, cubin(), "use_registers", Shape(warps=9))
    kernel = Module(cuda, cubin(), ["use_registers"])["use_registers"]
    with pytest.raises(AccelError):
        kernel.run(1, 9 * 32, cuda.pinned(4096), cuda.zeros(4096), u64(1))


def test_all_opt_in_shared_memory_is_usable_and_more_is_refused(context, load):
    most = context.limits.shared_bytes
    with pytest.raises(RuleError, match=r"^shared memory"):
        load("use_shared", shared_bytes=most + 1)
    assert started(load("use_shared", shared_bytes=most)).mailbox["reply"] == most // 4


def test_driver_rejects_large_shared_memory_without_the_opt_in(cuda, cubin):
    kernel = Module(cuda, cubin(), ["use_shared"])["use_shared"]
    arguments = (cuda.pinned(4096), None, u64(1))
    kernel.run(1, 32, *arguments, shared_bytes=SHARED_WITHOUT_OPT_IN)
    with pytest.raises(AccelError):
        kernel.run(1, 32, *arguments, shared_bytes=SHARED_WITHOUT_OPT_IN + 4)


def test_programs_that_fill_the_budget_all_run_and_one_more_is_refused(context, load):
    occupancy = load("census", warps=8).occupancy
    each = (occupancy // 2, occupancy - occupancy // 2)
    programs = [load("census", warps=8, blocks=count * context.granted) for count in each]
    extra = load("census", warps=8)
    for program in programs:
        started(program)
    with pytest.raises(RuleError, match=r"^residency"):
        extra.start(LIMIT)
    assert all(program.running() for program in programs)
    programs[0].stop()
    assert started(extra).running()


def test_scratch_is_zero_at_every_start(load):
    program = load("dirty_scratch")
    for _ in range(2):
        assert started(program).mailbox["reply"] == 0
        program.stop()
        assert set(program.scratch.read()) == {0xFF}


def test_stack_limit_rises_while_idle(context):
    wanted = context.stack_limit() + 1024
    context.raise_stack_limit(wanted)
    assert context.stack_limit() >= wanted


def test_kernel_with_a_large_stack_starts_beside_a_resident_one(context, load):
    first, second = load("echo"), load("use_stack")
    assert context.stack_limit() >= second.local_bytes >= 4096
    started(first)
    assert started(second).mailbox["reply"] == sum(range(1024))
    assert first.running()


@pytest.mark.parametrize("action", ["load", "unload", "read-global", "stack-limit"])
def test_call_that_would_block_is_refused_while_a_kernel_runs(context, load, action):
    idle, running = load("echo"), load("echo")
    attempt = {
        "load": lambda: load("echo"),
        "unload": idle.close,
        "read-global": lambda: idle.read_global(ABI_GLOBAL),
        "stack-limit": lambda: context.raise_stack_limit(8192),
    }[action]
    started(running)
    with pytest.raises(RuleError, match=r"^running"):
        attempt()
    assert running.mailbox.ask(0) == 0xFFFFFFFF
    running.stop()
    attempt()
