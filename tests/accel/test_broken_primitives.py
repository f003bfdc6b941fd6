"""Each test of a primitive fails when a header gets that primitive wrong."""

import inspect

import pytest

from tutti_native.accel import Accelerator, CompileError
from tutti_native.errors import QualError
from tutti_qual.recorder import Recorder
from tutti_qual.suites.common.primitives import (
    SOURCE,
    PrimitivesContract,
    check_atomic_cas,
    note_if_unobservable,
)

pytestmark = pytest.mark.slow

SLOW_SWAP = """
template <class T> __attribute__((noinline)) TUTTI_DEVICE T slow_swap(T *p, T old, T value) {
    if (old < 64) TUTTI_NANOSLEEP(1000);
    *(volatile T *)p = value;
    return old;
}
template <class T, class V> TUTTI_DEVICE T slow_add(T *p, T old, V value) {
    return slow_swap<T>(p, old, old + value);
}
"""
# macro: (the start of the test's name, the wrong definition)
FAULTS = {
    "FORCEINLINE": ("forceinline", " __attribute__((noinline))"),
    "THREAD_IDX_X": ("indices", " 0u"),
    "BLOCK_IDX_X": ("indices", " 1u"),
    "BLOCK_DIM_X": ("indices", " 32u"),
    "SHARED": ("shared", " "),
    "SYNC_THREADS": ("sync_threads", " (void)0"),
    "ATOMIC_ADD": ("atomic_add", "(p, v) slow_add(p, *(p), v)"),
    "ATOMIC_CAS": ("atomic_cas", "(p, e, v) (*(p) == (e) ? slow_swap(p, e, v) : *(p))"),
    "SHFL_SYNC": ("shuffle", "(mask, value, source, width) (value)"),
    "BALLOT_SYNC": ("ballot", "(mask, predicate) ((predicate) ? 1u : 0u)"),
    "CLOCK": ("clocks", " 0u"),
    "CLOCK64": ("clocks", " 7u"),
    "GLOBALTIMER_NS": ("global_timer", "() (TUTTI_CLOCK64 / 1000ull)"),
}
# An x86 CPU keeps stores in order by itself, so these show only on a GPU.
FENCE_FAULTS = {
    "THREADFENCE": ("threadfence_orders", " (void)0"),
    "THREADFENCE_SYSTEM": ("threadfence_system", " (void)0"),
}


def header_with(folder, macro, definition):
    header = folder / "a vendor's $header.h"
    header.write_text(
        f'#include "primitives.cuh"\n{SLOW_SWAP}\n#undef TUTTI_{macro}\n'
        + ("" if definition is None else f"#define TUTTI_{macro}{definition}\n")
    )
    return header


def run_check(accel, header, prefix):
    (name,) = (name for name in dir(PrimitivesContract) if name.startswith(f"test_{prefix}"))
    check = getattr(PrimitivesContract(), name)
    with Accelerator(accel.runtime, accel.index, header) as ported:
        known = {"accel": ported, "kernels": ported.load(SOURCE), "record": Recorder(), "groups": 1}
        check(*(known[name] for name in inspect.signature(check).parameters))


@pytest.mark.parametrize("macro", FAULTS)
def test_wrong_primitive_fails_its_test(accel, tmp_path, macro):
    prefix, definition = FAULTS[macro]
    with pytest.raises(AssertionError):
        run_check(accel, header_with(tmp_path, macro, definition), prefix)


@pytest.mark.gpu
@pytest.mark.parametrize("macro", {**FAULTS, **FENCE_FAULTS})
def test_wrong_primitive_fails_its_test_on_a_gpu(accel, tmp_path, macro):
    prefix, definition = {**FAULTS, **FENCE_FAULTS}[macro]
    with pytest.raises(AssertionError):
        run_check(accel, header_with(tmp_path, macro, definition), prefix)


@pytest.mark.parametrize("macro", ["SHARED", "ATOMIC_CAS"])
def test_a_result_for_each_thread_fails_in_one_line(accel, tmp_path, macro):
    prefix, definition = FAULTS[macro]
    with pytest.raises(AssertionError, match=r"^[^\n]* at index \d+: [^\n]* are wrong\)$"):
        run_check(accel, header_with(tmp_path, macro, definition), prefix)


def test_a_swap_that_stores_another_value_fails(accel, tmp_path):
    wrong = "(p, e, v) (*(p) == (e) ? slow_swap(p, e, ~(v)) : *(p))"
    with pytest.raises(AssertionError, match="the name of no thread"):
        run_check(accel, header_with(tmp_path, "ATOMIC_CAS", wrong), "atomic_cas")


def test_wide_clock_of_32_bits_fails(accel, tmp_path):
    header = header_with(tmp_path, "CLOCK64", " ((long long)(TUTTI_CLOCK * 16u))")  # wraps soon
    with pytest.raises(AssertionError, match="fewer bits"):
        run_check(accel, header, "wide_clock")


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["unsigned", "int"])
def test_wide_clock_of_32_bits_fails_on_a_gpu(accel, tmp_path, kind):
    header = header_with(tmp_path, "CLOCK64", f" ((long long)({kind})clock64())")
    with pytest.raises(AssertionError, match="fewer bits"):
        run_check(accel, header, "wide_clock")


@pytest.mark.gpu
@pytest.mark.parametrize("wrong", ["clock64()", "(unsigned)tutti_global_timer()"])
def test_timer_of_cycles_or_of_32_bits_fails_on_a_gpu(accel, tmp_path, wrong):
    with pytest.raises(AssertionError, match="TUTTI_GLOBALTIMER_NS"):
        run_check(accel, header_with(tmp_path, "GLOBALTIMER_NS", f"() ({wrong})"), "global_timer")


def test_only_a_weakened_primitive_that_passes_is_reported(accel, monkeypatch):
    def catches(accel, kernels):
        raise AssertionError

    record = Recorder()
    monkeypatch.setattr(Accelerator, "emulated", False)
    note_if_unobservable(accel, record, catches, "one mistake")
    note_if_unobservable(accel, record, check_atomic_cas, "another")
    (note,) = record.notes
    assert "another passes the tests too" in note


def test_system_fence_test_says_when_its_control_saw_nothing(accel, monkeypatch):
    # Taken for a real GPU, an x86 CPU is one that reorders nothing.
    kernels, record, notes = accel.load(SOURCE), Recorder(), []
    monkeypatch.setattr(Accelerator, "emulated", False)
    monkeypatch.setattr(record, "note", notes.append)
    PrimitivesContract().test_threadfence_system_orders_writes_for_the_cpu(accel, kernels, record)
    (note,) = notes
    assert "an empty system fence would pass" in note


def test_sound_header_of_a_vendor_passes(accel, tmp_path):
    run_check(accel, header_with(tmp_path, "CLOCK", " ((unsigned)TUTTI_CLOCK64)"), "clocks")


def test_clock_that_stands_still_is_refused_before_any_wait_relies_on_it(accel, tmp_path):
    with pytest.raises(QualError, match="TUTTI_CLOCK64 stands still"):
        run_check(accel, header_with(tmp_path, "CLOCK64", " 7LL"), "sync_threads")


def test_empty_nanosleep_is_legal(accel, tmp_path):
    run_check(accel, header_with(tmp_path, "NANOSLEEP", "(ns) (void)0"), "sync_threads")


def test_missing_primitive_is_a_compile_error_that_names_it(accel, tmp_path):
    with pytest.raises(CompileError, match=r"(?s)header\.h.*TUTTI_NANOSLEEP"):
        run_check(accel, header_with(tmp_path, "NANOSLEEP", None), "nanosleep")


def test_missing_header_is_named(accel, tmp_path):
    with pytest.raises(QualError, match=r"nowhere\.h is not a file"):
        run_check(accel, tmp_path / "nowhere.h", "clocks")
