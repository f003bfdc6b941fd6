"""A shim's names are judged by what they do. One shim holds every case, each on its own name."""

import pytest

from tests.port.tree import Tree
from tutti_qual.portcheck.checkout import BREAKS, DEPARTS, HARMS, shim_of

COPY = "void *to, const void *from, size_t n, @MemcpyKind kind"
# The name, its definition with @ for the vendor's prefix, and the finding's words.
WRONG = {
    "cudaStreamSynchronize": ("#define %(s) @Success", "never calls musaStreamSynchronize"),
    "cudaMemcpyAsync": ("#define %(a, b, n, k, s) @MemcpyAsync(a, b, n, k, 0)", "argument 5"),
    "cudaMemsetAsync": ("#define %(p, v, n, s) @Memset(p, v, n)", "calls musaMemset, not"),
    "cudaEventQuery": ("#define % @EventQuerry", "undeclared identifier 'musaEventQuerry'"),
    "cudaEventRecord": ("#define %(e) @EventRecord(e)", "too many arguments"),
    "cudaFreeHost": ("#define % @Free", "calls musaFree, not musaFreeHost"),
    "cudaSetDevice": ("#define % mcSetDevice", "undeclared identifier 'mcSetDevice'"),
    "cudaHostRegisterIoMemory": ("#define % @HostAllocWriteCombined", "the counterpart of"),
    "cudaHostRegisterMapped": ("constexpr unsigned % = @HostRegisterPortable;", "same value"),
    "cudaEventDisableTiming": ("#define % 0", "not the same value"),
    "cudaEventDestroy": ("#define % @EventDestroy\n#define @EventDestroy(e) @Success", "never"),
    "cudaGetDeviceCount": (
        "inline auto %(int *out) { int n; auto e = @GetDeviceCount(&n); "
        "if (!e) *out = 1; return e; }",
        "argument 1",
    ),
    "cudaEvent_t": ("using % = @Stream_t;", "not the same type"),
    "cudaEventElapsedTime": ("#define %(t, a, b) @EventElapsedTime(t, b, a)", "argument 2"),
    "cudaEventSynchronize": ("#define %(e) (@EventSynchronize(e), @Success)", "does not return"),
    "cudaHostAlloc": ("#define %(p, n, flags) @MallocHost(p, n)", "argument 3"),
    "cudaStreamCreate": ("#define %(s) @StreamCreateWithFlags(s, 1)", "further argument"),
    "cudaMallocManaged": ("#define %(p, n, f) @MallocManaged(p, (int)(n), f)", "argument 2"),
    "cudaStreamQuery": ("#define %(s) ((s) ? @StreamQuery(s) : @Success)", "one of its paths"),
    "cudaMemcpy": (
        f"inline auto %({COPY}) {{ return n > 4096 ? @Memcpy(to, from, n, kind) : @Success; }}",
        "one of its paths",
    ),
    "cudaHostRegister": (
        "template <class T> __attribute__((noinline)) auto pin(T *p, size_t n, unsigned f) "
        "{ return @HostRegister(p, n, f & ~@HostRegisterIoMemory); }\n#define % pin",
        "argument 3",
    ),
    "cudaStreamDestroy": (
        "inline auto %(@Stream_t s) { auto e = @StreamDestroy(s); "
        "return e == @ErrorNotReady ? @Success : e; }",
        "does not return",
    ),
    "cudaDeviceSynchronize": (
        "#if MUSA_VERSION > 4000\n#define % @DeviceSynchronize\n"
        "#else\n#define %() @Success\n#endif",
        "when MUSA_VERSION=3999",
    ),
}
RIGHT = {
    "cudaStreamSynchronize": "#define CALL(x) @##x\n#define % CALL(StreamSynchronize)",
    "cudaMemcpyAsync": f"inline auto %({COPY}, @Stream_t s = 0) {{ if (!n) return @Success; "
    "return s ? @MemcpyAsync(to, from, n, kind, s) : @MemcpyAsync(to, from, n, kind); }",
    "cudaMemcpy": f"inline auto %({COPY}) {{ if (!to || !from) return @ErrorInvalidValue; "
    "return @Memcpy(to, from, n, kind); }",
    "cudaMemsetAsync": "template <class... A> auto %(A &&...a) { return @MemsetAsync(a...); }",
    "cudaEventQuery": "static constexpr auto &% = @EventQuery;",
    "cudaEventRecord": "#define %(...) @EventRecord(__VA_ARGS__)",
    "cudaMemcpy2D": "template <class... A> auto %(A... a) { auto e = @Memcpy2DAsync(a..., 0); "
    "return e ? e : @StreamSynchronize(0); }",
    "cudaFreeHost": "inline auto *% = &@FreeHost;",
    "cudaEventCreate": "#define %(e) @EventCreateWithFlags((e), @EventDefault)",
    "cudaHostAlloc": "#define % @MallocHost",
    "cudaMallocHost": "#define %(p, n) @HostAlloc(p, n, 0)",
    "cudaFree": "inline auto %(void *p) { return p ? @Free(p) : @Success; }",
    "cudaGetDevice": "inline auto %(int *out) { int d; auto e = @GetDevice(&d); "
    "if (e == @Success) *out = d; return e; }",
    "cudaSetDevice": 'extern "C" int puts(const char *); inline auto %(int d) { '
    'if (auto e = @SetDevice(d)) { puts("failed"); return e; } return @Success; }',
    "cudaStreamQuery": "inline auto %(@Stream_t s) { int d; if (auto e = @GetDevice(&d)) return e; "
    "return @StreamQuery(s); }",
    "cudaIpcOpenMemHandle": "inline auto %(void **p, @IpcMemHandle_t h, unsigned f) "
    "{ return @IpcOpenMemHandle(p, h, f); }",
    "cudaHostRegisterIoMemory": "enum { % = @HostRegisterIoMemory };",
    "cudaStreamDefault": "#define % 0",
    "cudaMemcpyKind": "typedef enum @MemcpyKind %;",
}


def written(name, text, prefix):
    return text.replace("%", name).replace("@", prefix)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = Tree.make(tmp_path_factory.mktemp("shims"))
    for name, (text, _) in WRONG.items():
        tree.edit(shim_of("musa"), "using cudaE", f"{written(name, text, 'musa')}\nusing cudaE")
    for name, text in RIGHT.items():
        tree.edit(shim_of("maca"), "using cudaE", f"{written(name, text, 'mc')}\nusing cudaE")
    return tree


@pytest.fixture(scope="module")
def found(tree):
    return {key.split("-")[1]: each for key, (each,) in tree.findings("musa", "shim").items()}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_mapping_is_found_at_its_line(tree, found, name):
    finding = found[name]
    assert WRONG[name][1] in finding.text
    assert name in tree.file(finding.path).read_text().splitlines()[finding.line - 1]
    # No source uses these, so one that does not compile stops no build.
    assert finding.rank == (DEPARTS if "does not compile" in finding.text else HARMS) != BREAKS


def test_nothing_else_is_found(found):
    assert set(found) == set(WRONG)


def test_a_right_mapping_may_be_written_in_any_way(tree):
    assert tree.findings("maca", "shim") == {}
