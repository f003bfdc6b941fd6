"""The compiler checks our layouts, calls and numbers against NVIDIA's cufile.h."""

import re

import pytest

from tests.accel.test_headers import CUDA, SHAPE, wrong_values
from tests.gds import real
from tutti_native.gds import library, queued, results
from tutti_native.gds._gds import ffi
from tutti_native.gds.flavours import CALLS, CUFILE

pytestmark = pytest.mark.slow

RELEASES = ["1.7", "1.15", "1.20"]
NAME = r"(?i)\bcu_?file\w+"
TRAFFIC = {
    "total": "n_total_{}s",
    "routed": "n_dr_{}s",
    **{name: f"n_{name}_{{}}s" for name in ("p2p", "nvfs", "posix", "unaligned")},
}
BATCHES = {
    "queued": "enqueued",
    "posix": "posix_enqueued",
    **{name: f"{name}_submit" for name in ("nvfs", "p2p", "total")},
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
        **{
            f"batches.{ours}": f"detailed.basic.batch_{theirs}_ops"
            for ours, theirs in BATCHES.items()
        },
        "gpu_count": "num_gpus",
        "gpus": "per_gpu_stats",
    },
}


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


def header(release):
    return real.cufile(release) / "include/cufile.h"


def wrong(release, table):
    """What this release's header does not name is left out, so long as the newest names it."""
    text, newest = (header(each).read_text() for each in (release, RELEASES[-1]))
    later = set(re.findall(NAME, newest)) - set(re.findall(NAME, text))
    table = {key: value for key, value in table.items() if later.isdisjoint(re.findall(NAME, key))}
    return wrong_values(CUDA, table, ["stdint.h", "time.h", str(header(release)), SHAPE])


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


def test_layouts_are_the_headers(release):
    own = CUFILE.statistics_layout(tuple(map(int, release.split(".")))).removeprefix("gds_")
    tables = [
        layout(own if ours == "statistics" else ours, theirs, fields)
        for (ours, theirs), fields in STRUCTURES.items()
    ]
    assert wrong(release, {text: value for table in tables for text, value in table.items()}) == {}


def test_a_wrong_layout_is_caught():
    table = layout("hipfile_properties", "CUfileDrvProps_t", {"batch_size": "max_batch_io_size"})
    assert sorted(wrong("1.15", table).values()) == [48, 56]


def test_calls_have_the_headers_symbols_and_types(release):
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
    assert wrong(release, table) == {}


def test_numbers_are_the_headers(release):
    table = {
        "CU_FILE_HANDLE_TYPE_OPAQUE_FD": library.POSIX_FD,
        "CU_FILE_NVME_SUPPORTED": library.NVME_BIT,
        "CU_FILE_NVME_P2P_SUPPORTED": library.NVME_P2PDMA_BIT,
        "CU_FILE_ALLOW_COMPAT_MODE": library.COMPATIBILITY_BIT,
        "CU_FILE_DRIVER_NOT_INITIALIZED": results.FIRST_CODE,
        "CU_FILE_CUDA_DRIVER_ERROR": results.GPU_DRIVER_ERROR,
        "CU_FILE_INTERNAL_ERROR": results.INTERNAL_ERROR,
        "CU_FILE_P2P_FLAG_PCI_P2PDMA": library.P2PDMA_FLAG,
        "CU_FILE_P2P_FLAG_C2C": library.C2C_FLAG,
        "CUFILE_BATCH": queued.BATCH_MODE,
        "CUFILE_READ": False,
        "CUFILE_WRITE": True,
        **{f"CUFILE_{state.name}": state.value for state in queued.State},
    }
    for code in range(5001, 5039 if release == "1.7" else CUFILE.last_code + 1):
        is_listed = f'!!strcmp(CUFILE_ERRSTR({code}), "unknown cufile error")'
        table[is_listed] = code in results.CODES
    assert wrong(release, table) == {}
