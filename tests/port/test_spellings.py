"""The source rules hold across SDK branches, and however a thing is spelt."""

import json

import pytest

from tests.port.test_rules import MUSA, PUBLISH, SHIM, STRONG, TOOLS, WEAK, findings
from tests.port.tree import LISTS
from tutti_qual.suites.contract.port.checkout import QUEUE, shim_of

HOST, PRESETS = shim_of("host"), "CMakePresets.json"
DEFINE = "#define TUTTI_THREADFENCE_SYSTEM "
NEW_SDK = "MUSA_VERSION >= 50000"
UNFENCED = "doorbell:musa-fence"
FIND = "find_library(TUTTI_ACCEL_RUNTIME_LIBS musart)"
COMMAND = "sq->cmds[pos] = *cmd;"


def either(condition, first, second):
    return f"\n#if {condition}\n{first}\n#else\n{second}\n#endif\n"


def macro(condition, otherwise):
    return MUSA, DEFINE + STRONG, either(condition, DEFINE + STRONG, otherwise)


def helper(condition, otherwise):
    return MUSA, STRONG, f"f()\ninline void f() {{{either(condition, f'{STRONG};', otherwise)}}}"


def doorbell(condition, otherwise):
    return QUEUE, PUBLISH, either(condition, PUBLISH, otherwise)


def presets(inherits, backend="nvidia"):
    listed = [
        {"name": "cuda", "cacheVariables": {"TUTTI_ACCELERATOR": "CUDA"}},
        {"name": "musa", "cacheVariables": {"TUTTI_ACCELERATOR": {"value": "MUSA"}}},
        {"name": "last", "inherits": inherits, "cacheVariables": {"TUTTI_P2P_BACKEND": backend}},
    ]
    return PRESETS, "", json.dumps({"configurePresets": listed}, indent=1)


@pytest.mark.parametrize(
    ("edit", "key"),
    [
        (helper(NEW_SDK, "__threadfence();"), WEAK),
        (helper(NEW_SDK, ""), WEAK),
        (macro(NEW_SDK, f"{DEFINE}((void)0)"), WEAK),
        (macro("__MUSA_ARCH__ >= 300", DEFINE), WEAK),
        (macro("defined(__CUDA_ARCH__)", f"{DEFINE}__threadfence()"), WEAK),
        (doorbell(NEW_SDK, ""), UNFENCED),
        (doorbell(NEW_SDK, "__threadfence();"), UNFENCED),
        ((QUEUE, PUBLISH, f"{STRONG}; {COMMAND}"), UNFENCED),
        ((QUEUE, PUBLISH, f"{STRONG}; memcpy(&sq->cmds[pos], cmd, 64);"), UNFENCED),
        (
            (SHIM, "SHIM_H\n#define SHIM_H", "__MUSA_H__\n#define __MUSA_H__\n#error todo"),
            "error:musa-musa.h-todo",
        ),
        ((SHIM, " musaMemset\n", "\n"), "shim:musa-cudaMemset"),
        ((HOST, "", "typedef void (*cudaHostFn_t)(void *);\n"), "shim:musa-cudaHostFn_t"),
        ((HOST, "", "constexpr unsigned cudaEventDefault{0};\n"), "shim:musa-cudaEventDefault"),
        (presets("musa"), "backend:musa-TUTTI_P2P_BACKEND"),
        (presets(["musa", "cuda"]), "backend:musa-TUTTI_P2P_BACKEND"),
        (
            (LISTS, "})", "} /usr/local/cuda/lib64/libcudart_static.a)"),
            f"link:{LISTS}-libcudart_static.a",
        ),
    ],
)
def test_a_fault_is_found(tree, edit, key):
    tree.edit(*edit)
    assert list(findings(tree, "musa")) == [key]


@pytest.mark.parametrize(
    "edit",
    [
        helper(NEW_SDK, "__membar_sys();"),
        helper("defined(__CUDA_ARCH__)", "std::atomic_thread_fence(std::memory_order_seq_cst);"),
        macro("__MUSA_ARCH__ > 0", DEFINE),
        macro("defined(__CUDA_ARCH__) && __CUDA_ARCH__", DEFINE),
        doorbell(NEW_SDK, "__membar_sys();"),
        doorbell(NEW_SDK, "#error install a newer SDK"),
        doorbell(NEW_SDK, "#if MUSA_VERSION < 50000\n__membar_sys();\n#endif"),
        doorbell("defined(__CUDA_ARCH__)", ""),
        (QUEUE, PUBLISH, f"{COMMAND} {STRONG}; sq->marks[pos] = 0;"),
        (SHIM, "", "#ifndef __SDK_H__\n#error include the SDK first\n#endif\n"),
        (HOST, "", "inline int f() { cudaError_t cudaStatus = cudaSuccess; return 0; }\n"),
        (LISTS, "})", "} tutti::cuda)"),
        (TOOLS, "set(TUTTI_ACCEL_RUNTIME_LIBS musart PARENT_SCOPE)", FIND),
        presets("musa", "metax"),
        presets(["cuda", "musa"]),
        presets("last"),
    ],
)
def test_what_only_looks_like_a_fault_is_not_one(tree, edit):
    tree.edit(*edit)
    assert findings(tree) == {}
