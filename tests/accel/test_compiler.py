"""The run-time compile: its cache, its deadline and its complaints."""

from dataclasses import replace

import pytest

from tutti_native.accel import VENDORS, CompileError, Compiler, u32
from tutti_native.errors import DeadlineError, SetupError

from .standin import write

HOST = VENDORS["host"]
KERNEL = """
#include "device.cuh"
#include "value.h"
// extern "C" TUTTI_GLOBAL void only_a_comment()
extern "C" TUTTI_GLOBAL void put(uint32_t *out) { *out = VALUE + EXTRA; }
"""


def source_in(folder, value):
    write(folder / "value.h", f"#define VALUE {value}\n")
    write(folder / "put.cu", KERNEL)
    return folder / "put.cu"


def with_program(program):
    return replace(HOST, toolchain=replace(HOST.toolchain, programs=(program,)))


def test_changed_header_or_define_is_compiled_afresh(accel, tmp_path):
    out = accel.zeros(4)
    for value, extra in [(1, 0), (2, 0), (2, 10)]:
        accel.load(source_in(tmp_path, value), {"EXTRA": extra})["put"].run(1, 1, out)
        assert out.read() == u32(value + extra)


def test_same_text_elsewhere_is_found_in_the_cache(tmp_path):
    first = Compiler(HOST).compile(source_in(tmp_path / "a", 1), {"EXTRA": 0})
    made = first.stat().st_mtime_ns
    second = Compiler(HOST).compile(source_in(tmp_path / "b", 1), {"EXTRA": 0})
    assert (second, second.stat().st_mtime_ns) == (first, made)


def test_change_in_what_the_primitives_header_includes_is_noticed(tmp_path):
    header, inner = tmp_path / "tutti/io/port.h", tmp_path / "tutti/include/tutti/inner.h"
    write(header, '#include <tutti/inner.h>\n#include "primitives.cuh"\n')
    compiler, source = Compiler(HOST, primitives=header), source_in(tmp_path, 1)
    write(inner, "#define EXTRA 1\n")
    before = compiler.compile(source)
    write(inner, "#define EXTRA 2\n")
    assert compiler.compile(source) != before


@pytest.mark.parametrize(("profile", "arch"), [("cuda", "sm_90"), ("hip", "gfx90a")])
def test_odd_paths_stay_text(tmp_path, profile, arch):
    folder = tmp_path / "a b,$(echo c)'"
    write(folder / "my $port.h", '#include "primitives.cuh"\n#define EXTRA 0\n')
    compiler = Compiler(VENDORS[profile], arch, folder / "my $port.h")
    assert b"put" in compiler.compile(source_in(folder, 1)).read_bytes()


def test_error_is_shown_and_not_cached(tmp_path):
    for _ in range(2):
        with pytest.raises(CompileError, match=r"(?s)put\.cu.*EXTRA"):
            Compiler(HOST).compile(source_in(tmp_path, 1))


def test_hanging_compiler_is_killed(tmp_path, monkeypatch):
    write(tmp_path / "endless", "#!/bin/sh\nsleep 60\n", 0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(DeadlineError, match=r"within 0\.2 s"):
        Compiler(with_program("endless"), timeout=0.2).compile(source_in(tmp_path, 1))


def test_missing_compiler_is_named(tmp_path):
    with pytest.raises(SetupError, match="with no-such-cc, which was not found"):
        Compiler(with_program("no-such-cc")).compile(source_in(tmp_path, 1))
