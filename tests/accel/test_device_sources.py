"""Every device source in the tree compiles for every profile that has a compiler here."""

import re
from pathlib import Path

import pytest

from tutti_native.accel import VENDORS, CompileError, Compiler
from tutti_native.accel.compiler import kernels_in
from tutti_native.cuda.jitlink import compile_ptx, link
from tutti_native.cuda.rules import require_cubin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("tutti_native", "suites", "benchmarks", "tests")
SOURCES = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.cu"))
RESIDENT = ROOT / "suites/gpu/cuda"
BY_VENDOR = ("primitives.cuh", "timer.cuh", "registers.cuh", "weakened.cuh")
# AMD's two have wavefronts of 64 and of 32 lanes.
TARGETS = [("cuda", "sm_90"), ("hip", "gfx90a"), ("hip", "gfx1030"), ("host", "")]
VENDOR_SPELLING = re.compile(
    r"\b(__(device|global|host|shared|forceinline)__|__(syncthreads|threadfence|nanosleep)\w*"
    r"|__(shfl|ballot)\w*|(thread|block)Idx|(block|grid)Dim|warpSize|atomic[A-Z]\w*|clock64|asm)\b"
)


def name(path):
    return str(path.relative_to(ROOT))


def nvidia_only(path):
    """Those in a `cuda` folder test what only NVIDIA has, such as TMA."""
    return "cuda" in path.relative_to(ROOT).parts


PORTABLE = [path for path in SOURCES if not nvidia_only(path)]


def vendor_spellings(text):
    return [match[0] for match in VENDOR_SPELLING.finditer(re.sub(r"//.*", "", text))]


def test_sources_are_found():
    assert ROOT / "tutti_native/device/clock.cu" in PORTABLE
    assert ROOT / "tutti_native/cuda/tiles.cu" in SOURCES


@pytest.mark.parametrize("source", PORTABLE, ids=name)
@pytest.mark.parametrize(("profile", "arch"), TARGETS)
def test_portable_source_compiles(source, profile, arch):
    image = Compiler(VENDORS[profile], arch).compile(source).read_bytes()
    assert [kernel for kernel in kernels_in(source) if kernel.encode() not in image] == []


@pytest.mark.parametrize("source", sorted({*SOURCES} - {*PORTABLE}), ids=name)
@pytest.mark.parametrize("arch", ["sm_86", "sm_90"])
def test_nvidia_source_compiles(source, arch):
    require_cubin(Compiler(VENDORS["cuda"], arch).compile(source, flags=["-rdc=true"]).read_bytes())


def test_portable_sources_use_only_the_primitives():
    headers = [path for folder in FOLDERS[:3] for path in (ROOT / folder).rglob("*.cuh")]
    found = {
        name(path): vendor_spellings(path.read_text())
        for path in (*PORTABLE, *headers)
        if path.name not in BY_VENDOR and not nvidia_only(path)
    }
    assert {path: words for path, words in found.items() if words} == {}


def test_vendor_spelling_is_noticed_outside_comments():
    assert vendor_spellings("atomicAdd(p, threadIdx.x); // asm") == ["atomicAdd", "threadIdx"]


def test_nvjitlink_resolves_a_call_between_units_or_names_what_is_missing():
    names = ("caller.cu", "callee.cu")
    units = [compile_ptx(RESIDENT / each, "sm_90", linkable=True) for each in names]
    require_cubin(link(units, "sm_90", register_cap=64))
    with pytest.raises(CompileError, match="triple"):
        link(units[:1], "sm_90")
    with pytest.raises(CompileError, match="sm_1"):
        link(units, "sm_1")
