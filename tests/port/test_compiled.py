"""The checks that use a compiler: the selector and the UAPI header."""

import re

import pytest

from tests.port.tree import Tree
from tutti_qual.portcheck.checkout import SELECTOR, UAPI, Checkout, shim_of
from tutti_qual.portcheck.selector import selector_gaps
from tutti_qual.portcheck.uapi import uapi_gaps

CHOICES = [(), ("cuda",), ("musa",), ("maca",), ("host", "musa")]
TWO = '#error "choose one profile"'


@pytest.mark.parametrize(
    ("path", "old", "new", "wrong"),
    [
        (shim_of("musa"), "", "#error unfinished\n", []),
        (SELECTOR, TWO, 'static_assert(false, "choose one");', []),
        (SELECTOR, TWO, "", [("host", "musa")]),
        (SELECTOR, TWO, "cudaError_t needs_the_sdk;", [("host", "musa")]),
        (SELECTOR, '#error "choose a profile"', "#include <cuda_runtime.h>", [()]),
        (SELECTOR, "gpu_vendor/musa.h", "gpu_vendor/host.h", [("musa",)]),
        (SELECTOR, "#elif defined(TUTTI_USE_MACA)", "#elif 0", [("maca",)]),
        (SELECTOR, "#include <cuda.h>", '#include "gpu_vendor/host.h"', [("cuda",)]),
        (SELECTOR, None, "", CHOICES),
    ],
)
def test_selector(tree, tmp_path, path, old, new, wrong):
    tree.edit(path, old, new)
    assert wrong == [
        choice
        for choice in CHOICES
        if list(selector_gaps(Checkout(tree.root), choice, tmp_path / "-".join(["s", *choice])))
    ]


@pytest.fixture
def uapi(tree, tmp_path):
    return lambda: list(uapi_gaps(Checkout(tree.root), tmp_path))


@pytest.fixture
def unguarded(tree):
    """A header with no assertions of its own."""
    header = tree.root / UAPI
    header.write_text(re.sub(r"(?m)^SNVME_(SIZE|AT)\(.*", "", header.read_text()))


def test_a_conforming_header_passes(uapi):
    assert uapi() == []


@pytest.mark.parametrize(
    ("old", "new", "on", "text"),
    [
        (
            "__u8 dstrd",
            "__u16 dstrd",
            "dstrd",
            "the size of nvm_ioctl_dev.dstrd is 2; the ABI has 1",
        ),
        ("__u32 qid", "__u32 id", "struct nvm_user_queue_pair_out", "pair_out.qid is missing"),
        ("_IOW(0x80, 13", "_IOW(0x80, 16", "NVM_DESTROY", "0x40048010; the ABI has 0x4004800d"),
        ("#define SNVM_DEVICE_BIND", "#define BIND", "/*", "SNVM_DEVICE_BIND is missing"),
        ("RING_CQ = 2", "RING_CQ = 4", "RING_CQ", "RING_CQ is 4; the ABI has 2"),
        ("(1u << 2)", "(1u << 5)", "CAP_RAW", "RAW_ADMIN is 32; the ABI has 4"),
        ("ABI_VERSION 2", "ABI_VERSION 3", "ABI_VERSION", "declares ABI 3"),
    ],
)
def test_a_change_to_the_abi_is_found(tree, unguarded, uapi, old, new, on, text):
    tree.edit(UAPI, old, new)
    found = uapi()
    assert len({finding.subject for finding in found}) == 1
    assert text in found[0].text
    assert found[0].line == tree.line(UAPI, on)


def test_a_missing_header_fails(tree, uapi):
    tree.edit(UAPI, None, "")
    assert [finding.subject for finding in uapi()] == ["header"]


def test_the_header_is_read_in_upstreams_layout(tmp_path):
    tree = Tree.make(tmp_path / "moved", "csrc")
    tree.edit(UAPI, "_IOW(0x80, 13", "_IOW(0x80, 16")
    assert "NVM_DESTROY_QUEUE_GROUP" in [
        x.subject for x in uapi_gaps(Checkout(tree.root), tmp_path)
    ]


def test_swapped_fields_are_named_although_the_header_asserts_too(tree, uapi):
    tree.edit(UAPI, "__s32 bus;\n\t__s32 slot;", "__s32 slot;\n\t__s32 bus;")
    found = uapi()
    assert [finding.subject for finding in found] == ["header", *["pci_device_addr"] * 2]
    assert "offset of pci_device_addr.bus is 8; the ABI has 4" in found[1].text


def test_nothing_passes_when_the_header_does_not_compile(tree, uapi):
    tree.edit(UAPI, "__s32 bus;", "__s32 bus bus;")
    found = uapi()
    assert found[0].line == tree.line(UAPI, "bus bus")
    assert {"header", "nvm_ioctl_map", "NVM_GET_DEV_INFO"} <= {each.subject for each in found}


def test_abi_1_is_held_to_its_own_layout(tree, unguarded, uapi):
    tree.edit(UAPI, "ABI_VERSION 2", "ABI_VERSION 1")
    assert "NVM_ADD_USER_QUEUE" in {finding.subject for finding in uapi()}
    tree.edit(UAPI, "PER_GROUP 32", "PER_GROUP 16")
    assert uapi() == []
