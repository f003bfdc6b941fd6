"""The arithmetic and the refusals behind resident CUDA kernels."""

import pytest

from tutti_native.cuda.driver import RuleError, require_eager
from tutti_native.cuda.rules import Limits, Residency, Shape, require_abi, require_cubin
from tutti_native.errors import SetupError

pytestmark = pytest.mark.contract

SM_86 = Limits(threads=1024, registers=65536, shared_bytes=99 * 1024)


def test_eager_loading_is_accepted_only_if_the_driver_started_with_it():
    require_eager(True, {"CUDA_MODULE_LOADING": "EAGER"})
    with pytest.raises(SetupError, match="started before"):
        require_eager(False, {"CUDA_MODULE_LOADING": "EAGER"})


@pytest.mark.parametrize(
    "environment", [{}, {"CUDA_MODULE_LOADING": "LAZY"}], ids=["unset", "lazy"]
)
def test_other_loading_is_refused(environment):
    with pytest.raises(SetupError, match="CUDA_MODULE_LOADING=EAGER"):
        require_eager(False, environment)


@pytest.mark.parametrize(
    ("warps", "cap"), [(1, None), (8, None), (9, 168), (12, 168), (16, 128), (20, 96), (32, 64)]
)
def test_register_cap(warps, cap):
    assert Shape(warps).register_cap(SM_86) == cap


def test_register_cap_is_the_most_that_fits():
    for shape in map(Shape, range(9, 33)):
        cap = shape.register_cap(SM_86)
        shape.check(SM_86, registers=cap)
        with pytest.raises(RuleError, match=f"cap of {cap}"):
            shape.check(SM_86, registers=cap + 1)


def test_opt_in_starts_above_48_kib_with_static_memory_counted():
    assert not Shape(shared_bytes=48 * 1024).needs_opt_in()
    assert Shape(shared_bytes=48 * 1024 + 1).needs_opt_in()
    assert Shape(shared_bytes=48 * 1024).needs_opt_in(static_shared=1)


@pytest.mark.parametrize(
    ("change", "kernel", "rule"),
    [
        ({"warps": 33}, {}, "threads"),
        ({"warps": 0}, {}, "shape"),
        ({"blocks": 0}, {}, "shape"),
        ({"shared_bytes": -1}, {}, "shape"),
        ({"shared_bytes": 99 * 1024 + 1}, {}, "shared memory"),
        ({}, {"static_shared": 1}, "shared memory"),
        ({}, {"registers": 65}, "registers"),
    ],
    ids=["threads", "no-warps", "no-blocks", "negative", "dynamic", "static", "registers"],
)
def test_shape_past_a_limit_is_refused_by_name(change, kernel, rule):
    largest = {"warps": 32, "shared_bytes": 99 * 1024}
    Shape(**largest).check(SM_86, registers=64)
    with pytest.raises(RuleError) as refusal:
        Shape(**largest | change).check(SM_86, **kernel)
    assert refusal.value.rule == rule


def test_programs_share_one_budget():
    residency = Residency(multiprocessors=10)
    residency.admit("reader", blocks=11, occupancy=4)
    residency.admit("writer", blocks=10, occupancy=2)
    assert residency.used == 1
    with pytest.raises(RuleError, match=r"^residency: logger .* 100%"):
        residency.admit("logger", blocks=1, occupancy=32)
    residency.release("writer")
    residency.admit("logger", blocks=160, occupancy=32)


@pytest.mark.parametrize(("blocks", "occupancy"), [(41, 4), (1, 0)])
def test_grid_that_cannot_all_be_resident_is_refused(blocks, occupancy):
    with pytest.raises(RuleError, match=r"^residency"):
        Residency(multiprocessors=10).admit("reader", blocks, occupancy)


def test_blocking_call_and_second_start_are_refused_while_a_program_runs():
    residency = Residency(multiprocessors=1)
    residency.admit("reader", 1, 4)
    with pytest.raises(RuleError, match="cannot load writer while reader runs"):
        residency.require_idle("load writer")
    with pytest.raises(RuleError, match="already running"):
        residency.admit("reader", 1, 4)
    residency.release("reader")
    residency.require_idle("load writer")


@pytest.mark.parametrize(
    "image",
    [b".version 9.0\n.target sm_90", b"\x50\xed\x55\xba" + bytes(60), b"\x7fELF" + b"\x3e\0" * 30],
    ids=["ptx", "fat-binary", "x86-object"],
)
def test_only_a_cubin_is_loaded(image):
    require_cubin(b"\x7fELF" + bytes(14) + b"\xbe\0" + bytes(44))
    with pytest.raises(RuleError, match=r"^cubin"):
        require_cubin(image)


@pytest.mark.parametrize(
    "found", [None, b"\2\0\0\0", b"\1" + bytes(7)], ids=["none", "other", "u64"]
)
def test_abi_global_must_be_the_expected_u32(found):
    require_abi("reader", b"\1\0\0\0", 1)
    with pytest.raises(RuleError, match=r"^ABI: reader"):
        require_abi("reader", found, 1)
