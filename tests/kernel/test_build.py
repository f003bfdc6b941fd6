"""Both drivers build, with warnings as errors, for every guest kernel."""

import re
import shutil

import pytest

from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.toolchain import module_build
from tutti_qual.toolchain.compilers import built_with
from tutti_qual.toolchain.module_build import SOURCES, WARNINGS, build_module, build_standin
from tutti_qual.vm.kernels import find_kernel, known_series

pytestmark = pytest.mark.slow


def vermagic(module):
    return run(["modinfo", "-F", "vermagic", module], timeout=60).stdout.split()[0]


def compilers_of(module):
    majors = re.findall(rb"GCC: \(.*?\) (\d+)\.", module.read_bytes())
    return {f"gcc-{int(major)}" for major in majors}


@pytest.mark.parametrize("series", known_series())
def test_both_drivers_build(series):
    kernel = find_kernel(series)
    for module in (build_module(kernel.headers) / "snvme.ko", build_standin(kernel.headers)):
        assert vermagic(module) == kernel.release
        assert not module.with_name(WARNINGS).exists(), module.with_name(WARNINGS).read_text()
        assert compilers_of(module) == {built_with(kernel.headers)}


def test_only_the_faults_build_has_faults():
    headers = find_kernel(None).headers
    images = [(build_module(headers, faults=x) / "snvme.ko").read_bytes() for x in (False, True)]
    assert [b"parm=fault:" in image for image in images] == [False, True]
    assert not (build_module(headers, faults=True) / WARNINGS).exists()
    assert [b"__wrap_" in image for image in images] == [False, True]


def test_a_warning_is_recorded_and_does_not_stop_a_user(tmp_path, monkeypatch):
    headers, sources = find_kernel(None).headers, tmp_path / "sources"
    shutil.copytree(SOURCES, sources)
    with (sources / "standin/memory.c").open("a") as file:
        file.write("static int never_used;\n")
    monkeypatch.setattr(module_build, "SOURCES", sources)
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(tmp_path / "a cache"))
    assert "never_used" in build_standin(headers).with_name(WARNINGS).read_text()


def test_missing_headers_name_the_next_step(tmp_path):
    with pytest.raises(SetupError, match="Install the kernel's headers"):
        build_module(tmp_path)


def probe(tmp_path, compiler):
    probes, output = tmp_path / "probes.c", tmp_path / "probed.h"
    bodies = {"ALWAYS": "real()", "HAVE_OLD": "gone()", "HAVE_NEW": "real()", "NEVER": "never()"}
    lines = [f'#line 1 "{name}"\nvoid {name}(void) {{ {call}; }}' for name, call in bodies.items()]
    probes.write_text("\n".join(["void real(void);", *lines, ""]))
    run(["sh", SOURCES / "compat/probe.sh", probes, output, compiler], timeout=120)
    return output.read_text()


def test_one_compiler_run_answers_each_probe(tmp_path):
    assert probe(tmp_path, "gcc") == "#define HAVE_NEW 1\n"


@pytest.mark.parametrize("compiler", ["true", "false"])
def test_a_broken_compiler_answers_no_probe(tmp_path, compiler):
    with pytest.raises(SetupError, match="probes cannot run"):
        probe(tmp_path, compiler)


def test_kernel_apis_are_probed_and_never_chosen_by_version():
    texts = {path: path.read_text() for path in SOURCES.rglob("*.[ch]")}
    probed = set(re.findall(r"\bHAVE_\w+", texts.pop(SOURCES / "compat/probes.c")))
    assert set(re.findall(r"\bHAVE_\w+", "".join(texts.values()))) == probed
    assert not [name for name, text in texts.items() if "LINUX_VERSION" in text]
