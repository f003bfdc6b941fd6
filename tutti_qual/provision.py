"""Set-up. Programs come from apt; kernels and the rest are only unpacked, into the cache."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.inventory.model import Host, Vm
from tutti_qual.portcheck.clang import find_clang, precompiled
from tutti_qual.reports.generator import ensure_generator
from tutti_qual.toolchain.compilers import built_with, find_compiler
from tutti_qual.vm.kernels import known_series
from tutti_qual.vm.launch import Launcher
from tutti_qual.vm.nvidia_source import nv_p2p_header
from tutti_qual.vm.qemu import fetch_newer_qemu

_BASE = ("gcc", "g++", "make", "kmod", "e2fsprogs", "util-linux", "libelf-dev")
_VM = ("qemu-system-x86", "busybox-static", "udev", "zstd")
_TESTS = (
    *("bcache-tools", "cryptsetup-bin", "dmsetup", "fdisk", "lvm2", "mdadm"),  # kinds of use
    *("openssh-client", "openssh-server", "sudo"),  # a lab on loopback
    *("hipcc", "libamdhip64-dev", "rocm-device-libs", "ninja-build"),  # vendors and ports
    *("chromium", "fio", "git", "nvme-cli"),
)
# Any build of these will do, wherever it came from.
_PROGRAMS = {"java": "default-jre-headless", "npm": "npm"}


def provision(vm: bool, tests: bool) -> None:
    wanted = [*_BASE, *(_VM if vm else ()), *(_TESTS if tests else ())]
    wanted += [package for program, package in _PROGRAMS.items() if not which(program)]
    release = os.uname().release
    headers = Path("/lib/modules", release, "build")
    if not vm and not headers.is_dir():
        wanted.append(f"linux-headers-{release}")
    _install(wanted)
    if tests:
        provision_port()
    if not vm and headers.is_dir() and not find_compiler(headers):
        _install([built_with(headers)])
    print("set-up: the Allure generator", flush=True)
    ensure_generator()
    if not vm:
        return
    try:
        fetch_newer_qemu()
    except SetupError as error:
        print(f"set-up: keeping the system's QEMU, which cannot hide shadow doorbells: {error}")
    for series in known_series() if tests else [None]:
        print(f"set-up: the {series or 'default'} guest kernel, and snvme for it", flush=True)
        Launcher.prepare(Host("vm", vm=Vm(kernel=series)))
    if tests:
        print("set-up: NVIDIA's peer-memory header", flush=True)
        nv_p2p_header()


def provision_port() -> None:
    """Any clang from 14 on will do, so one that is here already is kept."""
    wanted = ["gcc", "g++", "make", "cmake"]
    try:
        find_clang()
    except SetupError:
        wanted.append("clang")
    _install(wanted)
    print("set-up: the C++ library, precompiled for checking a port", flush=True)
    try:
        for language, year in ("c++", 17), ("c++", 20), ("device", 17), ("launcher", 17):
            precompiled(find_clang(), language, f"-std=gnu++{year}")
    except SetupError as error:
        print(f"set-up: {error}")


def _install(packages: Sequence[str]) -> None:
    if not which("apt-get"):
        print(f"set-up: there is no apt here, so install these yourself: {' '.join(packages)}")
        return
    query = ["dpkg-query", "-W", "-f=${Package} ${db:Status-Status}\n", *packages]
    states = run(query, timeout=60, check=False).stdout.splitlines()
    missing = [name for name in packages if f"{name} installed" not in states]
    if not missing:
        return
    print(f"set-up: installing {' '.join(missing)}", flush=True)
    _apt("update")  # one dead third-party source must not stop us
    # Older releases lack a few packages that only some tests need; those tests then say so.
    known = set(run(["apt-cache", "pkgnames"], timeout=300).stdout.split())
    if absent := [name for name in missing if name in _TESTS and name not in known]:
        print(f"set-up: this distribution has no {' '.join(absent)}")
    missing = [name for name in missing if name not in absent]
    if missing and not _apt("install", "-y", "--no-install-recommends", *missing):
        raise SetupError(f"apt failed. As root, run: apt-get install {' '.join(missing)}")


def _apt(*words: str) -> bool:
    """Keeps the terminal, where sudo may ask for a password."""
    sudo = ["sudo"] if os.geteuid() else []
    argv = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", *words]
    try:
        return subprocess.run(argv, timeout=3600).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
