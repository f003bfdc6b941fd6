"""The source rules hold across SDK branches, and however a thing is spelt."""

import json

import pytest

from tests.port.test_rules import MUSA, PUBLISH, RING, SHIM, STRONG, TOOLS, WEAK, findings
from tests.port.tree import LISTS
from tutti_qual.portcheck.checkout import QUEUE, shim_of

HOST, PRESETS = shim_of("host"), "CMakePresets.json"
DEFINE = "#define TUTTI_THREADFENCE_SYSTEM "
NEW_SDK = "MUSA_VERSION >= 50000"
UNFENCED = "doorbell:musa-fence"
FIND = "find_library(TUTTI_ACCEL_RUNTIME_LIBS musart)"
COMMAND = "sq->cmds[pos] = *cmd;"
DEFINITION = "  target_compile_definitions(${target} INTERFACE TUTTI_USE_MUSA=1)\n"
SLOT = "auto *slot = ((cmd_t *)(sq->vaddr)) + pos;"
COPY = "for (int i = 0; i < 4; i++) { slot[i] = cmd[i]; }"
LINK = "target_link_libraries(${name} PRIVATE ${%s})"
PARSED = 'set(many LIBS TAGS)\ncmake_parse_arguments(A QUIET OUT "${many}" ${ARGN})\n'
PARSED_ARGV = 'cmake_parse_arguments(PARSE_ARGV 2 A "" OUT "LIBS;TAGS")\n'
CUDART = f"link:{LISTS}-cudart"
UNSET = "toolchain:musa-TUTTI_USE_MUSA"


def either(condition, first, second):
    return f"\n#if {condition}\n{first}\n#else\n{second}\n#endif\n"


def macro(condition, otherwise):
    return MUSA, DEFINE + STRONG, either(condition, DEFINE + STRONG, otherwise)


def helper(condition, otherwise):
    return MUSA, STRONG, f"f()\ninline void f() {{{either(condition, f'{STRONG};', otherwise)}}}"


def doorbell(condition, otherwise):
    return QUEUE, PUBLISH, either(condition, PUBLISH, otherwise)


def stored(before, after):
    return QUEUE, PUBLISH, f"{before} {STRONG}; {after}"


def called(body, arguments):
    text = f"function(Add name first)\n{body}\nendfunction()\nadd({arguments})\n"
    return LISTS, "", text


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
        ((LISTS, "", "set(A cudart)\nlink_libraries(${A})\n"), f"link:{LISTS}-cudart"),
        (
            (LISTS, "", "set(A ${B})\nlist(APPEND B m ${A} cuda)\nlink_libraries(-l${A})\n"),
            f"link:{LISTS}-cuda",
        ),
        (
            (LISTS, "", 'find_library(A NAMES cudart)\nlink_libraries("m;${A}")\n'),
            f"link:{LISTS}-cudart",
        ),
        ((TOOLS, DEFINITION, f"function(unused)\n{DEFINITION}endfunction()\n"), UNSET),
        ((TOOLS, DEFINITION, "set(TUTTI_USE_MUSA OFF)\n"), UNSET),
        ((QUEUE, PUBLISH, 'asm volatile("membar.sys;");'), UNFENCED),
        ((QUEUE, PUBLISH, "undefined_fence_system();"), UNFENCED),
        ((QUEUE, PUBLISH, f"auto *bell = sq->db; *bell = tail; {PUBLISH}"), UNFENCED),
        ((QUEUE, PUBLISH, f"auto &bell = *(sq->db); {{ }} bell = tail; {PUBLISH}"), UNFENCED),
        (stored(SLOT, "*slot = *cmd;"), UNFENCED),
        (stored(SLOT, "slot->cid = 1;"), UNFENCED),
        (stored(SLOT, "memcpy(slot, cmd, 64);"), UNFENCED),
        (stored(SLOT, "memmove(slot, cmd, 64);"), UNFENCED),
        (stored(SLOT, COPY), UNFENCED),
        ((LISTS, "", "list(PREPEND A cudart)\nlink_libraries(${A})\n"), CUDART),
        ((LISTS, "", "foreach(l IN ITEMS cudart)\nlink_libraries(${l})\nendforeach()\n"), CUDART),
        (stored(f"{SLOT} auto *w = reinterpret_cast<int *>(slot);", "*w++ = 1;"), UNFENCED),
        (stored("cmd_t &slot = sq->cmds[pos];", "slot.dword[0] |= 1;"), UNFENCED),
        (stored("", f"if (mine) {{ {COMMAND} }}"), UNFENCED),
        (stored("", f"if (mine) {COMMAND}"), UNFENCED),
        (stored("", f"if (mine) {{ {COMMAND} if (last) {{ {STRONG}; }} }}"), UNFENCED),
        (stored("", "*(sq->cmds + pos) = *cmd;"), UNFENCED),
        (called(LINK % "first", "x cudart"), CUDART),
        (called(LINK % "ARGN", "x m z cudart"), CUDART),
        (called(LINK % "ARGV2", "x m cudart"), CUDART),
        (called(f"foreach(l IN LISTS ARGN)\n{LINK % 'l'}\nendforeach()", "x m cudart"), CUDART),
        (called(PARSED + LINK % "A_LIBS", "x m TAGS a LIBS z cudart"), CUDART),
        (called(PARSED + LINK % "A_UNPARSED_ARGUMENTS", "x m OUT a cudart"), CUDART),
        (called(PARSED_ARGV + LINK % "A_LIBS", "x m LIBS cudart"), CUDART),
        (
            called("inner(${first})\nmacro(inner l)\nlink_libraries(${l})\nendmacro()", "x cudart"),
            CUDART,
        ),
        ((LISTS, "", "foreach(l m cudart)\nlink_libraries(${l})\nendforeach()\n"), CUDART),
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
        (LISTS, "", "set(A cuda)\nlink_libraries(tutti_${A} ${A}_helpers tutti::${A})\n"),
        (LISTS, "", "find_library(A m PATH_SUFFIXES cuda)\nlink_libraries(${A})\n"),
        (TOOLS, "musart", "cudart"),
        (TOOLS, DEFINITION, "set(TUTTI_USE_MUSA ON PARENT_SCOPE)\n"),
        (TOOLS, DEFINITION, f"macro(Helper)\n{DEFINITION}endmacro()\nhelper()\n"),
        (QUEUE, RING, "volatile unsigned *bell = (volatile unsigned *)sq->db; *bell = tail;"),
        (QUEUE, RING, "auto bell = static_cast<unsigned *>(sq->db); bell[0] = tail;"),
        (QUEUE, PUBLISH, f"{{ auto *p = sq->db; }} *p = 0; {PUBLISH}"),
        (QUEUE, PUBLISH, f"unsigned last = *sq->db; note(last, 1); {PUBLISH}"),
        stored(f"{SLOT} {COPY}", "slot = slot + 1; slot += 1; sq->marks[pos] = slot->cid;"),
        stored(SLOT, f"if (mine) {{ {COPY} {STRONG}; }}"),
        stored("cmd_t copy = sq->cmds[pos];", "copy.dword[0] = 1;"),
        stored(f"{SLOT} auto &mark = sq->marks[slot->cid];", "mark = 1;"),
        stored(f"{{ {SLOT} }}", "*slot = 0;"),
        stored(SLOT, "if (slot->cid == 1) { note(); }"),
        called(LINK % "first", "cuda m cudart"),
        called(PARSED + LINK % "A_LIBS", "x m LIBS z TAGS cuda"),
        called(PARSED + LINK % "A_UNPARSED_ARGUMENTS", "x m OUT cuda"),
        called("add(${name} ${first})\nadd_test(${name} ${first})", "x cuda"),
        presets("musa", "metax"),
        presets(["cuda", "musa"]),
        presets("last"),
    ],
)
def test_what_only_looks_like_a_fault_is_not_one(tree, edit):
    tree.edit(*edit)
    assert findings(tree) == {}


@pytest.mark.parametrize(
    ("setter", "seen"),
    [("CMakeLists.txt", True), ("cmake/libs.cmake", True), ("examples/CMakeLists.txt", False)],
)
def test_a_link_is_found_through_another_files_variable_where_that_is_visible(tree, setter, seen):
    tree.write(setter, "set(LIBS cudart)")
    tree.edit(LISTS, "})", "} ${LIBS})")
    assert list(findings(tree)) == [f"link:{LISTS}-cudart"] * seen


def test_a_library_given_to_another_files_function_is_reported_at_the_call(tree):
    tree.write("cmake/add.cmake", f"function(add name)\n{LINK % 'ARGN'}\nendfunction()\n")
    tree.write(LISTS, "set(LIBS cudart)\nadd(store\n  ${LIBS})\n")
    assert [each.line for each in findings(tree)[CUDART]] == [3]


def test_a_switch_outside_the_function_counts_only_if_the_function_uses_it(tree):
    tree.edit(TOOLS, "", "set(SWITCH TUTTI_USE_MUSA=1)\n")
    tree.edit(TOOLS, "INTERFACE TUTTI_USE_MUSA=1", "INTERFACE ${SWITCH}")
    assert findings(tree) == {}
    tree.edit(TOOLS, "${SWITCH}", "OTHER")
    assert list(findings(tree)) == [UNSET]


@pytest.mark.parametrize(
    ("definition", "wrong"),
    [
        ("cudaFreeHost musaFree", True),
        ("cudaFreeHost(p) musaFree((p))", True),
        ("cudaFreeHost(p) musaFreeHost(p)", False),
        ("cudaFreeHost musaHostFree", False),
        ("cudaFreeHost(p) musaFree(base_of(p))", False),
    ],
)
def test_a_name_mapped_to_the_counterpart_of_another_is_found(tree, definition, wrong):
    tree.edit(HOST, "", "int cudaFree(void *p);\nint cudaFreeHost(void *p);\n")
    tree.edit(SHIM, "", f"#define cudaFree musaFree\n#define {definition}\n")
    assert list(findings(tree, "musa")) == ["shim:musa-cudaFreeHost-mapping"] * wrong
