"""The contract tests fail when either side of a comparison changes."""

import pytest

from tutti_native.cache import cache_dir
from tutti_native.nvme import commands
from tutti_qual.suites.contract import c_oracle
from tutti_qual.suites.contract import test_nvme_encodings as nvme
from tutti_qual.suites.contract import test_snvme_abi as snvme


def test_a_changed_module_header_is_caught(tmp_path):
    text = snvme.HEADER.read_text().replace("_Static_assert(condition, #condition)", "")
    for old, new in [
        ("__u16 q_depth;", "__u32 q_depth;"),
        ("_IOW(0x80, 13,", "_IOWR(0x80, 13,"),
        ("KIND_DATA = 3", "KIND_DATA = 4"),
    ]:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "changed.h").write_text(text)
    header = snvme.read_header(tmp_path / "changed.h", tmp_path)
    snvme.test_struct_layout("nvm_ioctl_map", header)
    with pytest.raises(AssertionError, match="module's header"):
        snvme.test_struct_layout("nvm_ioctl_dev", header)
    for check in (snvme.test_ioctl_numbers, snvme.test_constants):
        with pytest.raises(AssertionError, match="module's header"):
            check(header)


def test_each_kernels_header_agrees_with_ours_and_not_with_a_wrong_command(
    tmp_path_factory, monkeypatch
):
    headers = {*cache_dir().glob("kernels/*/usr/src/*/include/linux/nvme.h")}
    headers |= {c_oracle.find_kernel_nvme_header()} - {None}
    assert headers, "no kernel headers: run `make setup`"
    wrong = commands.identify_namespace(0, nvme.LIST), nvme.COMMANDS["identify_controller"][1]
    monkeypatch.setitem(nvme.COMMANDS, "wrong", wrong)
    for header in headers:
        linux = nvme.read_header(header, tmp_path_factory.mktemp("linux"))
        nvme.test_opcodes_and_registers(linux)
        nvme.test_other_command("identify_controller", linux)
        with pytest.raises(AssertionError):
            nvme.test_other_command("wrong", linux)
