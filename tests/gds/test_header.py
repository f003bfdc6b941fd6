"""The compiler checks our layouts, calls and numbers against NVIDIA's cufile.h."""

from tests.accel.test_headers import CUDA, SHAPE, wrong_values
from tutti_native.gds import library, queued, results
from tutti_native.gds._gds import ffi
from tutti_native.gds.flavours import CALLS, CUFILE

TRAFFIC = {
    "total": "n_total_{}s",
    **{name: f"n_{name}_{{}}s" for name in ("p2p", "nvfs", "posix", "unaligned")},
}
# Our structure, NVIDIA's, and each field's name in both.
STRUCTURES = {
    ("error", "CUfileError_t"): {"code": "err", "driver_code": "cu_err"},
    ("descriptor", "CUfileDescr_t"): {
        "type": "type",
        "handle.fd": "handle.fd",
        "operations": "fs_ops",
    },
    ("request", "CUfileIOParams_t"): {
        "mode": "mode",
        "base": "u.batch.devPtr_base",
        "file_offset": "u.batch.file_offset",
        "buffer_offset": "u.batch.devPtr_offset",
        "size": "u.batch.size",
        "file": "fh",
        "opcode": "opcode",
        "cookie": "cookie",
    },
    ("event", "CUfileIOEvents_t"): {"cookie": "cookie", "status": "status", "result": "ret"},
    ("timeout", "timespec"): {"seconds": "tv_sec", "nanoseconds": "tv_nsec"},
    ("cufile_properties", "CUfileDrvProps_t"): {
        "status": "nvfs.dstatusflags",
        "control": "nvfs.dcontrolflags",
        "features": "fflags",
        "batch_size": "max_batch_io_size",
    },
    ("gpu_statistics", "CUfilePerGpuStats_t"): {
        **{f"reads.{ours}": theirs.format("read") for ours, theirs in TRAFFIC.items()},
        **{f"writes.{ours}": theirs.format("write") for ours, theirs in TRAFFIC.items()},
        "read_errors": "n_reads_err",
        "write_errors": "n_writes_err",
    },
    ("statistics", "CUfileStatsLevel3_t"): {
        "reads_ok": "detailed.basic.read_ops.ok",
        "writes_failed": "detailed.basic.write_ops.err",
        "bytes_read": "detailed.basic.read_bytes",
        "bytes_written": "detailed.basic.write_bytes",
        "gpu_count": "num_gpus",
        "gpus": "per_gpu_stats",
    },
}


def wrong(table):
    return wrong_values(CUDA, table, ["stdint.h", "time.h", "cufile.h", SHAPE])


def layout(ours, theirs, fields):
    structure = ffi.typeof(f"struct gds_{ours}")
    table = {f"sizeof({theirs})": ffi.sizeof(structure)}
    for path, name in fields.items():
        kind = structure
        for step in path.split("."):
            kind = dict(kind.fields)[step].type
        table[f"offsetof({theirs}, {name})"] = ffi.offsetof(structure, *path.split("."))
        table[f"sizeof((({theirs} *)0)->{name})"] = ffi.sizeof(kind)
    return table


def test_layouts_are_the_headers():
    tables = [layout(*names, fields) for names, fields in STRUCTURES.items()]
    assert wrong({text: value for table in tables for text, value in table.items()}) == {}


def test_a_wrong_layout_is_caught():
    table = layout("hipfile_properties", "CUfileDrvProps_t", {"batch_size": "max_batch_io_size"})
    assert sorted(wrong(table).values()) == [48, 56]


def test_calls_have_the_headers_symbols_and_types():
    table = {}
    for call, (result, parameters) in CALLS.items():
        name = f"cuFile{call}"
        symbol = CUFILE.symbols.get(call, [name])[0]
        ours = f"{'CUfileError_t' if result == 'E' else result}({parameters})"
        same_symbol = f"IS_SYMBOL({symbol}) && &{symbol} == &{name}"
        same_type = f"SHAPE(decltype({name})) == SHAPE({ours})"
        if result == "void":  # which has no size, so no shape
            same_type = f"std::is_same_v<decltype({name}), {ours}>"
        table[f"{same_symbol} && {same_type}"] = 1
    assert wrong(table) == {}


def test_numbers_are_the_headers():
    table = {
        "CU_FILE_HANDLE_TYPE_OPAQUE_FD": library.POSIX_FD,
        "CU_FILE_NVME_SUPPORTED": library.NVME_BIT,
        "CU_FILE_NVME_P2P_SUPPORTED": library.NVME_P2PDMA_BIT,
        "CU_FILE_ALLOW_COMPAT_MODE": library.COMPATIBILITY_BIT,
        "CU_FILE_DRIVER_NOT_INITIALIZED": results.FIRST_CODE,
        "CU_FILE_CUDA_DRIVER_ERROR": results.GPU_DRIVER_ERROR,
        "CU_FILE_INTERNAL_ERROR": results.INTERNAL_ERROR,
        "CU_FILE_IO_MAX_ERROR": CUFILE.last_code + 1,
        "CUFILE_BATCH": queued.BATCH_MODE,
        "CUFILE_READ": False,
        "CUFILE_WRITE": True,
        **{f"CUFILE_{state.name}": state.value for state in queued.State},
    }
    for code in range(5001, 5050):
        is_listed = f'!!strcmp(CUFILE_ERRSTR({code}), "unknown cufile error")'
        table[is_listed] = code in results.CODES
    assert wrong(table) == {}
