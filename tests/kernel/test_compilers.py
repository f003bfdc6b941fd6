"""Choosing the compiler for a kernel, and the kernel for a series."""

import pytest

from tutti_native.errors import SetupError
from tutti_qual.toolchain.compilers import OVERRIDE, Compiler, find_compiler
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import _newest


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives a kernel's headers, on a machine with only `programs`, which print their version."""
    generated = tmp_path / "include/generated"
    generated.mkdir(parents=True)
    (generated / "utsrelease.h").write_text('#define UTS_RELEASE "6.8.0-40-generic"\n')
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(OVERRIDE, raising=False)

    def make(gcc, clang, programs):
        config = f"#define CONFIG_GCC_VERSION {gcc}\n#define CONFIG_CLANG_VERSION {clang}\n"
        (generated / "autoconf.h").write_text(config)
        for name, version in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
            (tmp_path / name).chmod(0o755)
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("gcc", "clang", "programs", "setting"),
    [
        (120300, 0, {"gcc": "11", "gcc-12": "12"}, "CC=gcc-12"),
        (80500, 0, {"gcc": "8.5.0"}, "CC=gcc"),
        (0, 180103, {"gcc": "12", "clang": "17.0.6", "clang-18": "18.1.3"}, "LLVM=-18"),
        (0, 180103, {"clang": "18.1.3"}, "LLVM=1"),
    ],
)
def test_the_kernels_own_compiler_is_chosen(machine, gcc, clang, programs, setting):
    assert find_compiler(machine(gcc, clang, programs)) == Compiler(setting)


def test_another_version_is_used_only_when_it_is_named(machine, monkeypatch):
    headers = machine(120300, 0, {"gcc": "11"})
    with pytest.raises(SetupError, match=f"apt-get install gcc-12.*{OVERRIDE}"):
        build_module(headers)
    monkeypatch.setenv(OVERRIDE, "gcc")
    assert find_compiler(headers) == Compiler("CC=gcc")


@pytest.mark.parametrize(("series", "newest"), [("7.x", "7.10.1"), ("7.1", "7.1.13")])
def test_a_series_is_its_newest_release_that_has_headers(series, newest):
    versions = ("6.19.8", "7.1.8", "7.1.13", "7.9.4", "7.10.1")
    names = {f"linux-{part}-{x}+deb13-amd64" for x in versions for part in ("image", "headers")}
    names |= {"linux-image-7.11.2+deb13-amd64", "linux-image-7.12.1+deb13-rt-amd64"}
    assert _newest(series, names) == f"{newest}+deb13-amd64"
