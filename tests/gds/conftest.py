import os
from pathlib import Path

import pytest

from tests.accel import standin
from tutti_native.process import run
from tutti_qual.host.gds import temporary_scratch

# The SDK's variable, the library's file and its prefix: written out, not taken from our table.
LIBRARIES = {
    "cuda": ("CUDA_HOME", "libcufile.so.0", "cuFile"),
    "hip": ("ROCM_PATH", "libhipfile.so.0", "hipFile"),
    "musa": ("MUSA_HOME", "libmufile.so", "muFile"),
    "maca": ("MACA_PATH", "libmcfile.so", "mcFile"),
}


def build(profile, root):
    """cuFile gets no runtime beside it, so it is tried on the HOST profile."""
    _, name, prefix = LIBRARIES[profile]
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-Wl,--no-as-needed"]
    if sdk := standin.SDKS.get(profile):
        flags += [standin.build(sdk, root) / "lib" / sdk.library, "-Wl,-rpath,$ORIGIN"]
    (root / "lib").mkdir(exist_ok=True)
    flags += [f"-DNAME(x)={prefix}##x", f"-D{prefix.upper()}", f'-DVARIABLES="{prefix.upper()}"']
    source = Path(__file__).with_name("standin.c")
    run(["gcc", source, *flags, "-o", root / "lib" / name], timeout=120)
    return root


@pytest.fixture(scope="session")
def built_libraries():
    return {}


@pytest.fixture
def install(built_libraries, tmp_path_factory, monkeypatch):
    """Makes a stand-in library the installed one. Settings become its GDS_* variables."""
    monkeypatch.setenv("CUFILE_LOGFILE_PATH", os.devnull)

    def use(profile, **settings):
        if profile not in built_libraries:
            built_libraries[profile] = build(profile, tmp_path_factory.mktemp(profile))
        monkeypatch.setenv(LIBRARIES[profile][0], str(built_libraries[profile]))
        for name, value in settings.items():
            monkeypatch.setenv(f"GDS_{name.upper()}", str(value))

    return use


@pytest.fixture
def folder(tmp_path):
    with temporary_scratch([tmp_path, Path("/var/tmp")]) as scratch:
        yield scratch.path
