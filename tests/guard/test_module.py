"""How a module folder is loaded, with the system calls replaced by a list."""

import argparse
import errno

import pytest

from tutti_native.errors import SetupError
from tutti_qual.drive import module
from tutti_qual.inventory.hosts import add_host_options, choose_hosts


class Silent:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def text(self):
        return ""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    made = []

    def insert(file, arguments, log):
        made.append((file.name, arguments))
        if "fail" in arguments:
            raise module.LoadError(errno.EOPNOTSUPP, "no provider")

    for name in ("snvme.ko", "snvme-core.ko"):
        (tmp_path / name).touch()
    monkeypatch.setattr(module, "_insert", insert)
    monkeypatch.setattr(module, "unload", lambda name: made.append(("unload", name)))
    monkeypatch.setattr(module, "is_loaded", lambda name: False)
    monkeypatch.setattr(module, "KernelLog", Silent)
    monkeypatch.setattr(module.abi, "CONTROL_PATH", str(tmp_path))
    return made


def test_the_core_goes_first_and_each_gets_its_parameters(tmp_path, calls):
    module.load_module(tmp_path, {"io_queue_depth": "64", "snvme_core.io_timeout": "5 x=1"})
    assert calls == [("snvme-core.ko", 'io_timeout="5 x=1"'), ("snvme.ko", 'io_queue_depth="64"')]


def test_a_refused_module_takes_its_core_with_it(tmp_path, calls):
    with pytest.raises(OSError, match="no provider") as refused:
        module.load_module(tmp_path, {"fail": "1"})
    assert refused.value.errno == errno.EOPNOTSUPP
    assert calls[-1] == ("unload", "snvme_core")


@pytest.mark.parametrize("params", [{"a b": "1"}, {"a": '1" b="2'}, {"other.a": "1"}])
def test_text_that_would_become_another_parameter_is_refused(tmp_path, calls, params):
    with pytest.raises(SetupError, match="cannot be a module parameter"):
        module.load_module(tmp_path, params)
    assert calls == []


def test_a_folder_without_the_module_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"holds no snvme\.ko"):
        module.module_folder(tmp_path)


@pytest.mark.parametrize("key", ["snvme_core.multipath", "snvme-core.multipath"])
def test_a_parameter_names_its_module_in_either_spelling(tmp_path, calls, key):
    module.load_module(tmp_path, {key: "0", "snvme.io-queue-depth": "64"})
    assert calls == [("snvme-core.ko", 'multipath="0"'), ("snvme.ko", 'io_queue_depth="64"')]


def test_a_parameter_for_a_core_that_is_not_there_is_refused(tmp_path, calls):
    (tmp_path / "snvme-core.ko").unlink()
    with pytest.raises(SetupError, match=r"holds no snvme-core\.ko"):
        module.load_module(tmp_path, {"snvme_core.multipath": "0"})
    assert calls == []


def test_the_command_line_overrides_a_parameter_however_it_is_spelt(tmp_path):
    lab = tmp_path / "lab.yaml"
    params = "{snvme-core.multipath: 1, io_queue_depth: 8}"
    lab.write_text(f"version: 1\nhosts:\n  localhost:\n    module: {{params: {params}}}\n")
    parser = argparse.ArgumentParser()
    add_host_options(parser.add_argument)
    words = ["--module-param=snvme_core.multipath=0", "--module-param=snvme.io_queue_depth=64"]
    [host] = choose_hosts(parser.parse_args([f"--inventory={lab}", *words]), built_in_vm=False)
    assert host.module.params == {"snvme_core.multipath": "0", "io_queue_depth": "64"}
    with pytest.raises(SetupError, match=r"snvme_core\.NAME"):
        choose_hosts(parser.parse_args(["--module-param=nvme_core.multipath=0"]), built_in_vm=True)
