"""Each source rule finds the fault that breaks it, at the right line, and nothing else."""

import pytest

from tests.port.tree import LISTS, MACROS, STORE
from tutti_qual.portcheck import cmake, device, shims
from tutti_qual.portcheck.checkout import (
    KERNEL_MODULES,
    PRIMITIVES,
    QUEUE,
    SELECTOR,
    Checkout,
    by_id,
    primitives_of,
    shim_of,
    toolchain_of,
)

SHIM, MUSA, TOOLS = shim_of("musa"), primitives_of("musa"), toolchain_of("musa")
STRONG = "__threadfence_system()"
PUBLISH = "__threadfence_system(); // publish"
RING = "*(sq->db) = tail;"
WEAK = "fence:musa-TUTTI_THREADFENCE_SYSTEM"
PRESET = '{"configurePresets": [{"cacheVariables": {"TUTTI_ACCELERATOR": "MUSA",\n%s}}]}'
RULES = {
    "toolchain": (cmake.toolchain_gaps, ""),
    "backend": (cmake.backend_gaps, "host"),
    "shim": (shims.shim_gaps, "cuda"),
    "error": (shims.leftover_errors, ""),
    "primitive": (device.primitive_gaps, ""),
    "fence": (device.weak_fences, "host"),
    "doorbell": (device.doorbell_gaps, "host"),
}


def findings(tree, accel=None):
    checkout = Checkout(tree.root, accel)
    groups = [
        ("include", by_id("", shims.direct_includes(checkout))),
        ("link", by_id("", cmake.direct_links(checkout))),
    ]
    for name, (rule, exempt) in RULES.items():
        profiles = [profile for profile in checkout.profiles() if profile != exempt]
        groups += [(name, by_id(profile, rule(checkout, profile))) for profile in profiles]
    return {
        f"{name}:{key}": found for name, cases in groups for key, found in cases.items() if found
    }


def test_a_sound_tree_has_no_finding(tree):
    assert findings(tree) == {}


def test_there_are_18_primitives():
    assert set(device.required_macros()) == {
        line.split()[1].partition("(")[0] for line in MACROS.splitlines()
    }


# The file, the text to replace, its replacement, the finding's id, and the text on its line.
FAULTS = [
    (TOOLS, None, "", "toolchain:musa-file", ""),
    (TOOLS, "(tutti_configure", "(other", "toolchain:musa-tutti_configure_cuda_like", ""),
    (TOOLS, "MUSA=1", "MUSA=0", "toolchain:musa-TUTTI_USE_MUSA", "function("),
    (TOOLS, "  target_", "  # target_", "toolchain:musa-TUTTI_USE_MUSA", "function("),
    (TOOLS, "MUSA=1", "MUSA=1 TUTTI_USE_CUDA=1", "toolchain:musa-TUTTI_USE_CUDA", "target_"),
    (TOOLS, " musart", ' ""', "toolchain:musa-TUTTI_ACCEL_RUNTIME_LIBS", "function("),
    (TOOLS, "DRIVER_LIBS", "OTHER", "toolchain:musa-TUTTI_ACCEL_DRIVER_LIBS", "function("),
    (TOOLS, "", "\nset(TUTTI_P2P_BACKEND nvidia)\n", "backend:musa-TUTTI_P2P_BACKEND", "P2P"),
    (
        "CMakePresets.json",
        "",
        PRESET % '"TUTTI_P2P_BACKEND": "nvidia"',
        "backend:musa-TUTTI_P2P_BACKEND",
        "P2P",
    ),
    (SHIM, None, "", "shim:musa-file", ""),
    (SHIM, "#define cudaMemset ", "// #define cudaMemset ", "shim:musa-cudaMemset", ""),
    (SHIM, "musaMemset\n", "cudaMemset\n", "shim:musa-cudaMemset", ""),
    (SHIM, "using cudaError_t = musaError_t;", "", "shim:musa-cudaError_t", ""),
    (SHIM, "typedef musaStream_t cudaStream_t;", "", "shim:musa-cudaStream_t", ""),
    (SHIM, "#define cudaErrorInvalidValue", "#define x", "shim:musa-cudaErrorInvalidValue", ""),
    (
        SHIM,
        "#define cudaSuccess musaSuccess",
        "#if 0\n#define cudaSuccess 0\n#endif",
        "shim:musa-cudaSuccess",
        "",
    ),
    (SHIM, "(out, size) ", "(out) ", "shim:musa-cudaMalloc-signature", "cudaMalloc"),
    (SHIM, "unused = 0", "unused", "shim:musa-cudaGetErrorString-signature", "cudaGetErr"),
    (SHIM, "musaMemsetAsync", "musaMemset", "shim:musa-cudaMemsetAsync-signature", "Async"),
    (SHIM, "musaSuccess", "musaErrorInvalidValue", "shim:musa-cudaSuccess-mapping", "cudaSuccess"),
    (SHIM, "using", '#  error "port me"\nusing', "error:musa-musa.h-port_me", "port me"),
    (
        MUSA,
        "",
        "#ifdef __MUSACC__\n#error it's unfinished\n#endif\n",
        "error:musa-musa_primitives.h-it_s_unfinished",
        "#error",
    ),
    (MUSA, "#define TUTTI_CLOCK clock()", "", "primitive:musa-TUTTI_CLOCK", ""),
    (MUSA, "TUTTI_CLOCK64 ", "TUTTI_CLOCK64() ", "primitive:musa-TUTTI_CLOCK64-shape", "CLOCK64"),
    (MUSA, "(m, v, s, n) _", "(m, v, s) _", "primitive:musa-TUTTI_SHFL_SYNC-shape", "SHFL"),
    (PRIMITIVES, "#define TUTTI_SHARED", "#define OTHER", "primitive:cuda-TUTTI_SHARED", ""),
    (PRIMITIVES, "musa_primitives.h", "maca_primitives.h", "primitive:musa-included", ""),
    (PRIMITIVES, STRONG, "__threadfence()", WEAK.replace("musa", "cuda"), "FENCE_SYSTEM"),
    *(
        (MUSA, STRONG, weaker, WEAK, "FENCE_SYSTEM")
        for weaker in (
            "__threadfence()",
            "TUTTI_THREADFENCE",
            "/* __threadfence_system() */",
            "__threadfence_system",
            'asm volatile("fence.sc.gpu;")',
            'asm volatile("fence.sc.sys;")',
            "undefined_fence_system()",
            "fence_system()\ninline void fence_system() { __threadfence(); }",
            "__membar_sys()\n#define __membar_sys __threadfence",
        )
    ),
    (
        MUSA,
        "#define TUTTI_THREADFENCE ",
        "#if SDK_VERSION < 5\n#define TUTTI_THREADFENCE_SYSTEM __threadfence_block()\n#endif\n"
        "#define TUTTI_THREADFENCE ",
        WEAK,
        "_block",
    ),
    (QUEUE, None, "", "doorbell:musa-file", ""),
    (QUEUE, " || defined(TUTTI_USE_MUSA)", "", "doorbell:musa-ptx", "st.mmio"),
    (QUEUE, PUBLISH, "__threadfence();", "doorbell:musa-fence", RING),
    (QUEUE, PUBLISH, f"// {PUBLISH}", "doorbell:musa-fence", RING),
    (QUEUE, PUBLISH, f"if (rare) {{ {STRONG}; }}", "doorbell:musa-fence", RING),
    (QUEUE, PUBLISH, f"if (rare) {STRONG};", "doorbell:musa-fence", RING),
    (QUEUE, f"{PUBLISH}\n        {RING}", f"{RING}\n{PUBLISH}", "doorbell:musa-fence", RING),
    (QUEUE, RING, "", "doorbell:musa-no-write", ""),
    (QUEUE, "relaxed.sys", "relaxed.gpu", "doorbell:cuda-fence", "st.mmio"),
    (STORE, "", '/*\n*/ # include "cuda.h"\n', f"include:{STORE}-cuda.h", "cuda.h"),
    (
        STORE,
        "",
        'auto glob = "/*";\n#ifdef X\n#include <cuda_runtime.h>\n#endif // */\n',
        f"include:{STORE}-cuda_runtime.h",
        "cuda_runtime",
    ),
    (LISTS, "})", "}\n CUDA::cudart)", f"link:{LISTS}-CUDA.cudart", "CUDA::"),
    (LISTS, "})", "} -lcuda)", f"link:{LISTS}--lcuda", "-lcuda"),
    (LISTS, "", 'set(LIBS "a;CUDA::cuda_driver")\n', f"link:{LISTS}-CUDA.cuda_driver", "LIBS"),
    (TOOLS, "musart", "CUDA::cudart", f"link:{TOOLS}-CUDA.cudart", "RUNTIME"),
]


@pytest.mark.parametrize(("path", "old", "new", "key", "on"), FAULTS, ids=[f[3] for f in FAULTS])
def test_a_fault_is_found(tree, path, old, new, key, on):
    tree.edit(path, old, new)
    found = findings(tree, "cuda" if ":cuda-" in key else "musa")
    assert list(found) == [key]
    assert str(found[key][0]).startswith(f"{path}:{tree.line(path, on) if on else 1}: ")


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (STORE, "", "// #include <cuda.h>\n/*\n#include <cuda.h>\n*/\n"),
        (STORE, "", "// continued \\\n#include <cuda.h>\n"),
        (STORE, "", 'auto text = R"x(\n#include <cuda.h>\n)x";\n'),
        (STORE, "", "#if 0\n#include <cuda.h>\n#endif\n#include <my_cuda.h>\n"),
        ("examples/demo.cu", "", "#include <cuda.h>\n"),
        (LISTS, "", '#[[\nlink_libraries(CUDA::cudart)\n]]\nmessage("CUDA::cudart")\n'),
        (LISTS, "})", "} tutti_cuda_like cuda_helpers)"),
        (SHIM, "", "// #error was here\n#if 0\n#error old\n#endif\n"),
        (PRIMITIVES, STRONG, 'asm volatile("fence.acq_rel.sys;" ::: "memory")'),
        (MUSA, STRONG, f"full()\ninline __device__ void full() {{ {STRONG}; }}"),
        (MUSA, "", "#ifndef __MUSA_ARCH__\n#define TUTTI_THREADFENCE_SYSTEM\n#endif\n"),
        (QUEUE, PUBLISH, "TUTTI_THREADFENCE_SYSTEM;"),
        (QUEUE, RING, "sq->db[0] = tail;"),
    ],
)
def test_what_only_looks_like_a_fault_is_not_one(tree, path, old, new):
    tree.edit(path, old, new)
    assert findings(tree) == {}


def test_a_prototype_is_not_a_fence(tree):
    tree.edit(QUEUE, "", "void poll(queue *cq);\n")
    tree.edit(QUEUE, PUBLISH, "")
    assert list(findings(tree, "maca")) == ["doorbell:maca-fence"]


def test_a_vendors_header_is_checked_even_where_inline_macros_stand_in_for_it(tree):
    tree.write(PRIMITIVES, MACROS)
    assert findings(tree) == {}
    tree.edit(MUSA, "#define TUTTI_CLOCK clock()", "")
    tree.edit(MUSA, STRONG, "__threadfence()")
    assert list(findings(tree)) == ["primitive:musa-TUTTI_CLOCK", WEAK]


def test_build_folders_are_not_sources(tree):
    tree.write("tutti/out/CMakeCache.txt", "")
    tree.write("tutti/out/probe.cu", "#include <cuda.h>\n")
    tree.write("tutti/out/export.cmake", "link_libraries(CUDA::cudart)")
    assert findings(tree) == {}


def test_a_missing_backend_is_found_for_the_profiles_that_use_it(tree):
    tree.edit(f"{KERNEL_MODULES}/snvme/peer_memory/metax.c", None, "")
    assert list(findings(tree)) == ["backend:musa-file", "backend:maca-file"]


def test_without_host_h_no_shim_passes(tree):
    tree.edit(shim_of("host"), None, "")
    assert set(findings(tree)) == {"shim:host-file", "shim:musa-reference", "shim:maca-reference"}


def test_accel_leaves_out_the_other_profiles(tree):
    tree.edit(SHIM, "", "#error todo\n#include <cuda.h>\n")
    assert findings(tree, "maca") == {}
    assert len(findings(tree)) == 2


def test_a_new_vendor_is_checked_once_the_selector_names_it(tree):
    tree.write(toolchain_of("acme"), "")
    tree.edit(SELECTOR, "#else", "#elif defined(TUTTI_USE_ACME)\n#else")
    assert {"shim:acme-file", "primitive:acme-file", "doorbell:acme-ptx"} <= set(findings(tree))
