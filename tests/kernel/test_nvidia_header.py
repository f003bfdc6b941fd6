"""Our backend and the stand-in agree with NVIDIA's own nv-p2p.h."""

import shutil

import pytest

from tutti_native.errors import SetupError
from tutti_qual.toolchain import module_build
from tutti_qual.toolchain.module_build import SOURCES, compile_against_nvidia
from tutti_qual.vm.kernels import find_kernel
from tutti_qual.vm.nvidia_source import nv_p2p_header

pytestmark = pytest.mark.slow


def test_both_compile_against_it():
    assert "NVIDIA CORPORATION" in nv_p2p_header().read_text()
    compile_against_nvidia(find_kernel(None).headers, nv_p2p_header())


@pytest.mark.parametrize(
    ("sound", "wrong", "complaint"),
    [
        ("page_size_type, entries;", "entries, page_size_type;", "dma_mapping.entries differs"),
        ("u64 vaddr, u64 length,\n", "u64 vaddr, u32 length,\n", "types for .nvidia_p2p_get_pages"),
        ("NV_PAGE_SIZE_64K 1", "NV_PAGE_SIZE_64K 2", "NVIDIA_P2P_PAGE_SIZE_64KB"),
    ],
    ids=["layout", "prototype", "constant"],
)
def test_a_difference_fails_the_build(tmp_path, monkeypatch, sound, wrong, complaint):
    ours = shutil.copytree(SOURCES, tmp_path / "sources") / "include/nvidia_p2p.h"
    ours.write_text(ours.read_text().replace(sound, wrong))
    monkeypatch.setattr(module_build, "SOURCES", tmp_path / "sources")
    with pytest.raises(SetupError, match=complaint):
        compile_against_nvidia(find_kernel(None).headers, nv_p2p_header())
