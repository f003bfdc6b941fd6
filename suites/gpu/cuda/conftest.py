from pathlib import Path

import pytest

from tutti_native.cuda.context import Context
from tutti_native.cuda.jitlink import compile_ptx, link
from tutti_native.cuda.program import Program
from tutti_native.cuda.rules import Shape

RESIDENTS = Path(__file__).with_name("residents.cu")


@pytest.fixture
def cuda(accel):
    """The accelerator, if it is NVIDIA's."""
    if accel.vendor.name != "cuda":
        pytest.skip(f"a rule of NVIDIA's driver; this is {accel}")
    return accel


@pytest.fixture
def context(cuda):
    """The primary context. Its programs are stopped when the test ends."""
    with Context(cuda) as made:
        yield made


@pytest.fixture(scope="session")
def cubins():
    return {}


@pytest.fixture
def cubin(cuda, cubins):
    """Gives residents.cu, linked with a register cap or none."""

    def build(cap=None):
        if (cuda.arch, cap) not in cubins:
            cubins[cuda.arch, cap] = link([compile_ptx(RESIDENTS, cuda.arch)], cuda.arch, cap)
        return cubins[cuda.arch, cap]

    return build


@pytest.fixture
def load(context, cubin):
    """Loads a kernel of residents.cu, under the register cap of its shape."""

    def program(entry, **shape):
        wanted = Shape(**shape)
        return Program(context, cubin(wanted.register_cap(context.limits)), entry, wanted)

    return program
