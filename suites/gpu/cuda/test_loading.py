"""Which driver library is loaded, and how code gets to the GPU."""

import json
import sys
from pathlib import Path

import pytest

from tutti_native.accel.detect import child_environment
from tutti_native.accel.library import DRIVER_DIR_VARIABLE
from tutti_native.cuda.driver import LOADING_VARIABLE, RuleError
from tutti_native.cuda.jitlink import compile_ptx, link
from tutti_native.cuda.program import ABI_GLOBAL, Program
from tutti_native.cuda.rules import Shape
from tutti_native.process import run

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent


def python(cuda, *words, **environment):
    command = [sys.executable, *words, str(cuda.index)]
    return run(command, timeout=200, check=False, env={**child_environment(), **environment})


def first_launch(cuda, mode):
    child = python(cuda, "-m", f"{__package__}.first_launch", **{LOADING_VARIABLE: mode})
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout.splitlines()[-1])


def test_modules_load_eagerly(context):
    assert context.driver.loads_eagerly()


@pytest.mark.measures("gpu{n}.first_launch.eager")
def test_eager_first_launch_passes_a_resident_kernel(cuda, record):
    seen = first_launch(cuda, "EAGER")
    record.measure(f"gpu{cuda.index}.first_launch.eager", seen["seconds"] * 1e3, "ms")
    assert (seen["eager"], seen["stalled"]) == (True, False)


@pytest.mark.measures("gpu{n}.first_launch.lazy")
def test_lazy_first_launch_stalls_behind_a_resident_kernel(cuda, record):
    seen = first_launch(cuda, "LAZY")
    record.measure(f"gpu{cuda.index}.first_launch.lazy", seen["seconds"] * 1e3, "ms")
    assert (seen["eager"], seen["stalled"]) == (False, True)


def test_lazy_process_is_refused_a_context(cuda):
    script = (
        "import sys, tutti_native.accel as a, tutti_native.cuda.context as c;"
        "c.Context(a.Accelerator('cuda', int(sys.argv[1])))"
    )
    child = python(cuda, "-c", script, **{LOADING_VARIABLE: "LAZY"})
    assert f"SetupError: {LOADING_VARIABLE} is 'LAZY'" in child.stderr


def test_child_maps_only_the_private_driver_library(cuda, tmp_path):
    private = tmp_path.resolve() / "libcuda.so.1"
    private.write_bytes(cuda.runtime.file_of("ModuleLoadData").read_bytes())
    script = (
        "import sys, tutti_native.accel as a, tutti_native.accel.library as l;"
        "assert a.Accelerator('cuda', int(sys.argv[1])).upload(b'x').read() == b'x';"
        "print(*{p for _, p in l.mapped_files() if p.name.startswith('libcuda.so')})"
    )
    child = python(cuda, "-c", script, **{DRIVER_DIR_VARIABLE: str(private.parent)})
    private.unlink()
    assert child.stdout.strip() == str(private), child.stderr


def test_nvjitlink_links_two_units_into_a_cubin_that_runs(cuda, context):
    names = ("caller.cu", "callee.cu")
    cubin = link([compile_ptx(HERE / name, cuda.arch, linkable=True) for name in names], cuda.arch)
    program = Program(context, cubin, "call_across", Shape())
    program.start(time_limit=5)
    program.stop()
    assert program.mailbox["reply"] == 42


def test_ptx_is_never_given_to_the_driver(cuda, context):
    ptx = compile_ptx(HERE / "residents.cu", cuda.arch).read_bytes()
    with pytest.raises(RuleError, match=r"^cubin"):
        Program(context, ptx, "echo", Shape())


def test_abi_global_reads_back(load):
    assert load("echo").read_global(ABI_GLOBAL) == (1).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("source", "entry", "complaint"),
    [("residents.cu", "echo", "version 2, not 1"), ("callee.cu", "newcomer", "no 32-bit version")],
    ids=["other-version", "no-global"],
)
def test_kernel_of_another_abi_is_refused(cuda, context, source, entry, complaint):
    cubin = link([compile_ptx(HERE / source, cuda.arch, {"RESIDENT_ABI": 2})], cuda.arch)
    with pytest.raises(RuleError, match=complaint):
        Program(context, cubin, entry, Shape())
