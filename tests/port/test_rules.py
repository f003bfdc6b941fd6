"""Each rule passes a sound tree, and finds what breaks it at the right line, in both layouts."""

import json

import pytest

from tests.port.tree import LISTS, MACROS, STORE, TOOLCHAIN, Tree, shim
from tutti_qual.portcheck import compiled
from tutti_qual.portcheck.checkout import (
    BREAKS,
    DEPARTS,
    DEVICE_CODE,
    HARMS,
    KERNEL_MODULES,
    LAYOUTS,
    PRIMITIVES,
    QUEUE,
    SELECTOR,
    Checkout,
    primitives_of,
    shim_of,
    toolchain_of,
)

pytestmark = pytest.mark.slow

SHIM, MUSA, TOOLS = shim_of("musa"), primitives_of("musa"), toolchain_of("musa")
KERNEL, MORE, PRESETS = DEVICE_CODE[0], "tutti/more.cpp", "CMakePresets.json"
PRESET = {"name": "last", "inherits": "musa", "cacheVariables": {"TUTTI_P2P_BACKEND": "nvidia"}}
BASE = {"name": "musa", "binaryDir": "build", "cacheVariables": {"TUTTI_ACCELERATOR": "MUSA"}}
TIMER = (
    "inline __device__ unsigned long long now() { unsigned long long t; "
    'asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }\n'
    "#define TUTTI_TIMER() now()\n#define TUTTI_HELPER 1\n"
    "#define TUTTI_ATOMIC_MAX(p, v) atomicMax(p, v)\n"
)
USES = """\
#ifndef TUTTI_USE_HOST
int pin(void **p) { return cudaHostAlloc(p, 8, cudaHostAllocDefault); }
#endif
#ifdef TUTTI_USE_CUDA
int only_for_cuda() { return cudaDeviceReset(); }
#endif
#ifdef TUTTI_USE_MUSA
#include <mcr/mc_runtime.h>
#endif
"""
LINKS = """\
function(link_to target)
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()
link_to(store m
  cudart)
if(TUTTI_ACCELERATOR STREQUAL CUDA)
  link_to(store CUDA::cuda_driver)
endif()
"""
# The file, the text to replace, and its replacement.
EDITS = [
    (TOOLS, "MUSA=1", "MUSA=0 TUTTI_USE_CUDA=1"),
    (TOOLS, "DRIVER_LIBS", "OTHER"),
    (PRESETS, "", json.dumps({"version": 3, "configurePresets": [BASE, PRESET]}, indent=1)),
    (SHIM, "#define cudaStreamNonBlocking musaStreamNonBlocking", '#  error "port me"'),
    (SHIM, "musaMemset", "musaMemsett"),
    (STORE, "int clear", f"{USES}int clear"),
    (PRIMITIVES, "#define TUTTI_DEVICE", f"{TIMER}#define TUTTI_DEVICE"),
    (MUSA, "#define TUTTI_CLOCK clock()", "#define TUTTI_ATOMIC_MAX(p, v) atomicMin(p, v)"),
    (MUSA, "#define TUTTI_GLOBAL __global__", ""),
    (MUSA, "TUTTI_CLOCK64 ", "TUTTI_CLOCK64() "),
    (MUSA, "__threadfence_system()", "__threadfence()"),
    (KERNEL, "TUTTI_THREAD_IDX_X", "TUTTI_TIMER()"),
    (
        KERNEL,
        "void launch",
        'template <int> __device__ void f() { asm("membar.gl;"); }\nvoid launch',
    ),
    (QUEUE, "__threadfence_system();", "TUTTI_THREADFENCE_SYSTEM;"),
    (LISTS, "add_library(store store.cpp)", "add_library(store store.cpp more.cpp)"),
    (LISTS, "if(NOT", f"{LINKS}if(NOT"),
    ("tutti/more.cpp", "", "#ifdef TUTTI_USE_MUSA\nint start() { return cuInit(0) }\n#endif\n"),
    (
        "tutti/unlisted.h",
        "",
        '/*\n*/ # include "cuda.h"\n#if 0\n#include <cuda_runtime.h>\n#endif\n',
    ),
    ("tools/CMakeLists.txt", "", "#[[\nCUDA::cuda_driver ]]\nlink_libraries(CUDA::cudart)\n"),
]
# Each finding's id, its file, the text on its line, and its rank.
FOUND = {
    "toolchain:musa-TUTTI_USE_MUSA": (TOOLS, "function(", BREAKS),
    "toolchain:musa-TUTTI_USE_CUDA": (TOOLS, "MUSA=0", BREAKS),
    "toolchain:musa-TUTTI_ACCEL_DRIVER_LIBS": (TOOLS, "function(", DEPARTS),
    "backend:musa-TUTTI_P2P_BACKEND": (PRESETS, "nvidia", HARMS),
    "shim:musa-cudaHostAlloc": (SHIM, "", BREAKS),
    "shim:musa-cudaHostAllocDefault": (SHIM, "", BREAKS),
    "shim:musa-cudaStreamNonBlocking": (SHIM, "", DEPARTS),
    "shim:musa-cudaMemset-mapping": (SHIM, "Memsett", BREAKS),
    "error:musa-musa.h-port_me": (SHIM, "port me", BREAKS),
    "primitive:musa-TUTTI_TIMER": (MUSA, "", BREAKS),
    "primitive:musa-TUTTI_GLOBAL": (MUSA, "", BREAKS),
    "primitive:musa-TUTTI_CLOCK": (MUSA, "", DEPARTS),
    "primitive:musa-TUTTI_CLOCK64-shape": (MUSA, "CLOCK64", BREAKS),
    "primitive:musa-TUTTI_ATOMIC_MAX-meaning": (MUSA, "atomicMin", HARMS),
    "fence:musa-TUTTI_THREADFENCE_SYSTEM": (MUSA, "FENCE_SYSTEM", HARMS),
    "doorbell:musa-fence": (QUEUE, "*(sq->db) = tail", HARMS),
    "source:musa-cuInit": ("tutti/more.cpp", "cuInit", BREAKS),
    "source:musa-tutti/more.cpp-expected_after_return_statement": (MORE, "cuInit", BREAKS),
    f"foreign:musa-{STORE}-mc_runtime.h": (STORE, "mcr/", BREAKS),
    f"foreign:musa-{KERNEL}-membar.gl": (KERNEL, "membar", BREAKS),
    "include:tutti/unlisted.h-cuda.h": ("tutti/unlisted.h", "cuda.h", DEPARTS),
    f"link:{LISTS}-cudart": (LISTS, "  cudart)", BREAKS),
    f"link:{LISTS}-CUDA.cuda_driver": (LISTS, "CUDA::", DEPARTS),
    "link:tools/CMakeLists.txt-CUDA.cudart": ("tools/CMakeLists.txt", "CUDA::cudart", DEPARTS),
}  # fmt: skip


@pytest.mark.parametrize(
    ("layout", "accel"), [("csrc", "maca"), ("tutti", "cuda"), ("csrc", "host")]
)
def test_a_sound_tree_has_no_finding(tmp_path, layout, accel):
    tree = Tree.make(tmp_path / "a checkout", layout)
    tree.write("tutti/out/CMakeCache.txt", "")
    tree.write("tutti/out/probe.cu", "#include <cuda.h>\n")
    tree.edit(STORE, "", '// #include <cuda.h>\nauto text = R"x(\n#include <cuda.h>\n)x";\n')
    tree.add(LISTS, 'message("CUDA::cudart")\nadd_library(cuda INTERFACE)\nlink_libraries(cuda)')
    tree.edit(toolchain_of("maca"), "", 'message(FATAL_ERROR "the MACA SDK was not found")\n')
    toolkit = tmp_path / "toolkit"  # the build may name one that happens to be installed
    (toolkit / "cuda/std/__cccl").mkdir(parents=True)
    (toolkit / "cuda_runtime.h").write_text("#error this is not the profile's")
    tree.edit(LISTS, "", f'include_directories("{toolkit}")\n')
    assert tree.findings(accel) == {}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_fault_has_one_finding_with_the_same_id_in_both_layouts(tmp_path, layout):
    tree = Tree.make(tmp_path / "a checkout", layout)
    for edit in EDITS:
        tree.edit(*edit)
    found = tree.findings("musa")
    assert {key: (tree.root / x.path, x.line, x.rank) for key, (x, *_) in found.items()} == {
        key: (tree.file(path), tree.line(path, text), rank)
        for key, (path, text, rank) in FOUND.items()
    }
    (pinned,) = found["shim:musa-cudaHostAlloc"]
    assert pinned.uses == ((f"{layout}/store.cpp", tree.line(STORE, "cudaHostAlloc")),)


def test_no_rule_passes_when_its_file_is_missing(tmp_path):
    tree = Tree.make(tmp_path, "csrc")
    backend = f"{KERNEL_MODULES}/snvme/peer_memory/metax.c"
    for path in (SHIM, MUSA, TOOLS, QUEUE, backend):
        tree.edit(path, None, "")
    rules = {"toolchain", "backend", "shim", "error", "primitive", "doorbell"}
    expected = {*(f"{rule}:musa-file" for rule in rules), "fence:musa-undefined"}
    assert expected | {"source:musa-configures"} <= set(tree.findings("musa"))


def test_nothing_behind_a_syntax_error_passes(tree):
    tree.edit(SHIM, "typedef", "int broken(;\ntypedef")
    found = tree.findings("musa", "shim", "primitive", "fence", "doorbell", "source")
    assert {key.partition(":")[0] for key in found} == {
        *("shim", "primitive", "fence", "doorbell", "source")
    }
    places = {(each.path, each.line) for findings in found.values() for each in findings}
    assert places == {(SHIM, tree.line(SHIM, "broken"))}


def test_what_would_leave_nothing_to_check_is_found(tree):
    tree.edit(QUEUE, "*(sq->db) = tail;", "")
    tree.edit(PRIMITIVES, "musa_primitives.h", "maca_primitives.h")
    tree.edit(LISTS, "  target_sources", "  # target_sources")
    tree.edit(shim_of("host"), None, "")
    assert set(tree.findings("musa", "shim", "primitive", "doorbell", "source", "foreign")) == {
        *("shim:musa-reference", "primitive:musa-included", "doorbell:musa-no-write"),
        *("source:musa-device-code", f"foreign:musa-{PRIMITIVES}-maca_primitives.h"),
    }


@pytest.mark.parametrize(
    ("old", "new", "subject"),
    [
        ("(tutti_configure", "(other", "tutti_configure_cuda_like"),
        ("endfunction()", "endfunction(", "runs"),
        (" musart", ' ""', "TUTTI_ACCEL_RUNTIME_LIBS"),
    ],
)
def test_a_faulty_toolchain_is_found(tree, old, new, subject):
    tree.edit(TOOLS, old, new)
    assert list(tree.findings("musa", "toolchain")) == [f"toolchain:musa-{subject}"]


def test_a_source_that_is_alike_for_all_is_parsed_again_where_a_definition_differs(
    tree, monkeypatch
):
    monkeypatch.setattr(Checkout, "profiles", lambda _: ["musa", "maca"])
    for name in ("cuda", "musa"):
        tree.edit(toolchain_of(name), "=1)", "=1 FIRST_GPU=0)")
    tree.write("tutti/first.h", "int first = FIRST_GPU;\n")
    tree.edit(STORE, "", '#include "first.h"\n')
    ((key, (finding,)),) = tree.findings(None, "source").items()
    assert key == "source:maca-FIRST_GPU" and toolchain_of("maca") in finding.text


def test_an_absent_package_is_noted_and_its_sources_are_still_read_for_names(tree):
    tree.add(LISTS, "find_package(Nowhere REQUIRED)\nlink_libraries(Nowhere::core)")
    tree.edit(
        STORE, "int clear", "#include <nowhere/api.h>\nnowhere::it x = cudaFree(0);\nint clear"
    )
    assert list(tree.findings("musa", "shim", "source")) == ["shim:musa-cudaFree"]
    sdk, package = compiled.limits(Checkout(tree.root, "musa"))
    assert "cannot prove" in sdk and "install Nowhere" in package


def add_vendor(tree, name, prefix, header):
    branch = (
        f"#elif defined(TUTTI_USE_{name.upper()})\n#include <tutti/gpu_vendor/{name}%s.h>\n#else"
    )
    tree.edit(SELECTOR, "#else", branch % "")
    tree.edit(PRIMITIVES, "#else", branch % "_primitives")
    tree.write(toolchain_of(name), TOOLCHAIN.replace("%", name.upper()).replace("@", name))
    tree.write(shim_of(name), shim(name, prefix, header))
    tree.write(primitives_of(name), MACROS)


def test_a_new_vendor_is_checked_under_its_own_prefix(tree):
    add_vendor(tree, "acme", "ac", "acme/ac_runtime.h")
    tree.edit(shim_of("acme"), "acMalloc(out, size)", "acMallocHost(out, size)")
    assert Checkout(tree.root).profiles()[-1] == "acme"
    found = tree.findings("acme", "shim", "source", "backend")
    assert list(found) == ["shim:acme-cudaMalloc-mapping", "backend:acme-TUTTI_P2P_BACKEND"]


def test_an_installed_sdk_is_used(tree):
    """AMD's headers, which set-up installs, lack the second name, although CUDA's have it."""
    add_vendor(tree, "hip", "hip", "hip/hip_runtime_api.h")
    flush = "FlushGPUDirectRDMAWritesToOwner"
    tree.add(shim_of("hip"), f"#define cudaHostAlloc hipHostMalloc\n#define cuda{flush} hip{flush}")
    assert list(tree.findings("hip", "shim", "source")) == [f"shim:hip-cuda{flush}-mapping"]
    assert list(compiled.limits(Checkout(tree.root, "hip"))) == []
