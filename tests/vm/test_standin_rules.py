"""The stand-in GPU driver, called by a client that is built with NVIDIA's own header."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tutti_native.process import run
from tutti_qual.toolchain.module_build import run_kbuild
from tutti_qual.vm.kernels import find_kernel
from tutti_qual.vm.nvidia_source import nv_p2p_header

CLIENT = Path(__file__).parent.parent / "kernel/nvidia_client"
# `revoke:CALL` makes the call in the callback, and `elsewhere:CALL` in another process.
RULES = {
    "get map": {"pins": 1, "mappings": 1},
    "get map unmap unmap put put": {},
    "get map put": {"left_mapped": 1},
    "get map free-mapping free-table": {"pins": 1, "mappings": 1},
    "get elsewhere:put": {"pins": 1},
    "get map revoke put free-mapping free-table": {"callbacks": 1},
    "get map revoke:unmap": {"callbacks": 1},
    "get revoke:put": {"callbacks": 1, "misuse": 1},
    "get revoke map": {"callbacks": 1, "misuse": 1, "map": "EINVAL"},
    "get map revoke unmap": {"callbacks": 1, "misuse": 1, "unmap": "EINVAL"},
    "get map unmap-other put": {"misuse": 1},
    "get put-persistent put": {"misuse": 1, "put-persistent": "EINVAL"},
    "get-persistent revoke map unmap elsewhere:put-persistent": {},
    "get-persistent put-persistent put-persistent": {"misuse": 1, "put-persistent": "EINVAL"},
    "get-persistent map revoke put": {"pins": 1, "mappings": 1},
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = shutil.copytree(CLIENT, tmp_path_factory.mktemp("standin") / "client")
    shutil.copy(nv_p2p_header(), folder)
    run_kbuild(find_kernel(None).headers, folder, ("modules",))
    vm = [sys.executable, "-m", "tutti_qual", "vm", "--no-module", "--"]
    done = run([*vm, sys.executable, CLIENT, folder / "nvidia_client.ko", *RULES], timeout=1500)
    return json.loads(done.stdout)


@pytest.mark.parametrize("script", RULES)
def test_the_standin_keeps_the_real_drivers_rule(played, script):
    assert played[script] == RULES[script]
