"""The compiler checks our tables against the vendors' own headers."""

from dataclasses import replace
from pathlib import Path

import pytest

from tutti_native.accel import VENDORS, calls, dmabuf
from tutti_native.accel.accelerator import STRUCT_BYTES
from tutti_native.accel.constants import evaluate, expressions
from tutti_native.cuda import driver, jitlink, mailbox
from tutti_native.cuda.tensormap import DataType

CUDA, HIP, HOST = VENDORS["cuda"], VENDORS["hip"], VENDORS["host"]
SHAPE = str(Path(__file__).with_name("shape.h"))
HEADERS = {"cuda": ["cuda.h"], "hip": [], "host": []}
# Debian 12's ROCm 5.2 calls this field memoryType.
NOT_IN_EVERY_ROCM = {"attributes.type"}


def wrong_values(vendor, table, headers=()):
    """Each expression that the headers lack or value otherwise, with what they say."""
    found = evaluate(vendor, table, headers)
    return {text: found.get(text) for text, value in table.items() if found.get(text) != value}


def wrong_calls(vendor, types, headers=()):
    plain = replace(vendor, header_flags=(*vendor.header_flags, "-D__HIP_DISABLE_CPP_FUNCTIONS__"))
    checks = {
        f"IS_SYMBOL({name}) && SHAPE(decltype({name})) == SHAPE({result}({parameters}))": name
        for name, (result, parameters) in types.items()
    }
    return [
        checks[text] for text in wrong_values(plain, dict.fromkeys(checks, 1), [*headers, SHAPE])
    ]


def returning_int(table):
    return {name: ("int", parameters) for name, parameters in table.items()}


@pytest.mark.parametrize("vendor", [CUDA, HIP, HOST], ids=lambda vendor: vendor.name)
def test_values_are_the_headers(vendor):
    spelt = expressions(vendor)
    wrong = wrong_values(vendor, {spelt[name]: value for name, value in vendor.values.items()})
    excused = {spelt[name] for name in NOT_IN_EVERY_ROCM if vendor is HIP}
    assert {
        text: got for text, got in wrong.items() if got is not None or text not in excused
    } == {}


@pytest.mark.parametrize("vendor", [CUDA, HIP, HOST], ids=lambda vendor: vendor.name)
def test_calls_have_the_headers_names_and_types(vendor):
    names = [*calls.REQUIRED, *(calls.OPTIONAL if vendor is not HIP else ())]
    declared = {name: calls.symbols(vendor, name) for name in names}
    types = {symbol: calls.signature(vendor, name) for name in names for symbol in declared[name]}
    wrong = set(wrong_calls(vendor, types, HEADERS[vendor.name]))
    assert [name for name, symbols in declared.items() if wrong >= set(symbols)] == []


@pytest.mark.parametrize("vendor", [CUDA, HIP], ids=lambda vendor: vendor.name)
def test_what_is_learnt_at_run_time_is_in_the_headers(vendor):
    spelt = expressions(vendor)
    found = evaluate(vendor, spelt.values())
    assert {name for name, text in spelt.items() if text not in found} <= NOT_IN_EVERY_ROCM
    assert max(found[spelt["properties.size"]], found[spelt["attributes.size"]]) <= STRUCT_BYTES


@pytest.mark.parametrize(
    ("vendor", "names"),
    [
        (CUDA, "StubLibrary InsufficientDriver NoDevice"),
        (HIP, "InsufficientDriver NoDevice InvalidDevice"),
    ],
    ids=["cuda", "hip"],
)
def test_errors_that_mean_no_gpu(vendor, names):
    spelt = [f"{vendor.prefix}Error{name}" for name in names.split()]
    assert wrong_values(vendor, dict(zip(spelt, vendor.no_gpu_errors, strict=True))) == {}


def test_driver_tables_are_cuda_hs():
    data_types = {f"CU_TENSOR_MAP_DATA_TYPE_{each.name}": each.value for each in DataType}
    assert wrong_values(CUDA, {**driver.VALUES, **data_types}, ["cuda.h"]) == {}
    assert wrong_calls(CUDA, returning_int(driver.CALLS), ["cuda.h"]) == []


def test_dmabuf_export_is_cuda_hs():
    kind = {"CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD": dmabuf.CUDA_HANDLE_TYPE}
    assert wrong_values(CUDA, kind, ["cuda.h"]) == {}
    assert (
        wrong_calls(CUDA, {CUDA.dmabuf_export: ("int", dmabuf.CUDA_PARAMETERS)}, ["cuda.h"]) == []
    )


def test_linker_tables_are_nvjitlink_hs():
    assert wrong_values(CUDA, jitlink.VALUES, ["nvJitLink.h"]) == {}
    assert wrong_calls(CUDA, returning_int(jitlink.CALLS), ["nvJitLink.h"]) == []


def test_mailbox_offsets_are_the_kernels():
    folder = Path(mailbox.__file__).parent
    flags = ("-DTUTTI_USE_HOST", "-DTUTTI_LANE_MASK=unsigned", f"-I{folder.parent}/device")
    offsets = {f"offsetof(Mailbox, {name})": offset for name, offset in mailbox.FIELDS.items()}
    headers = [str(folder / "resident.cuh")]
    assert wrong_values(replace(HOST, header_flags=flags), offsets, headers) == {}


def test_wrong_number_and_unknown_name_are_caught():
    table = {"CU_TENSOR_MAP_DATA_TYPE_BFLOAT16": 10, "CU_NO_SUCH_NAME": 0, "CUDA_SUCCESS": 0}
    expected = {"CU_TENSOR_MAP_DATA_TYPE_BFLOAT16": 9, "CU_NO_SUCH_NAME": None}
    assert wrong_values(CUDA, table, ["cuda.h"]) == expected


def test_wrong_type_and_superseded_symbol_are_caught():
    table = {
        "cudaMalloc": "void **, int",
        "cudaMemGetInfo": "int *, int *",
        "cudaFree": "void *, int",
        "cuModuleGetGlobal": driver.CALLS["cuModuleGetGlobal_v2"],
    }
    assert wrong_calls(CUDA, returning_int(table), ["cuda.h"]) == list(table)
