"""How a module folder is loaded, with the system calls replaced by a list."""

import errno

import pytest

from tutti_native.errors import SetupError
from tutti_qual.fixtures.drive import module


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
