"""What a host lacks is named. `id` and `sudo` are stand-ins, so no account is needed."""

import os
import shutil
import sys

import pytest

from tutti_native.errors import SetupError
from tutti_qual.inventory.model import Host
from tutti_qual.runner.remote.transport import SshTransport
from tutti_qual.site import Site

USER = {"id": 'echo "${AS_ROOT:-1000}"'}
SUDO = '[ "$1 $2 $3" = "-n -H --" ] || exit 9; shift 3; echo used >>"$0.log"; AS_ROOT=0 exec "$@"'
BASICS = ("sh", "uname", "ls", "tr", "mkdir", "mktemp", "mv", "rm", "find", "touch", "env")


def prepare(sshd, folder, name, programs, scripts):
    for program in (*BASICS, *programs):
        real = sys.executable if program == "python3" else shutil.which(program)
        (folder / program).symlink_to(os.path.realpath(real))
    for program, body in scripts.items():
        (folder / program).write_text(f"#!/bin/sh\n{body}\n")
        (folder / program).chmod(0o755)
    sshd.add_host(name, str(folder))
    SshTransport(name, sshd.config, as_root=True).prepare(Site(Host(name, ssh=name)))


def test_everything_missing_is_named_at_once(sshd, tmp_path):
    with pytest.raises(SetupError, match=r"bare lacks Python 3\.10 or newer and tar and sudo"):
        prepare(sshd, tmp_path, "bare", [], USER)


def test_sudo_that_wants_a_password_is_refused_with_the_cure(sshd, tmp_path):
    scripts = {**USER, "sudo": "echo 'sudo: a password is required' >&2; exit 1"}
    with pytest.raises(SetupError, match=r"a password is required.*with no password"):
        prepare(sshd, tmp_path, "asks", ["python3", "tar"], scripts)


def test_an_ordinary_user_installs_through_sudo(sshd, tmp_path):
    prepare(sshd, tmp_path, "sudoer", ["python3", "tar"], {**USER, "sudo": SUDO})
    assert (tmp_path / "sudo.log").read_text().split() == ["used"] * 2  # probe and install
    assert list(sshd.cache_of("sudoer").glob("tutti-qual/suites/*/tutti_native"))


def test_a_failed_install_leaves_nothing_that_looks_installed(sshd, tmp_path):
    scripts = {"id": "echo 0", "tar": "echo 'No space left on device' >&2; exit 2"}
    with pytest.raises(SetupError, match="No space left"):
        prepare(sshd, tmp_path, "full", ["python3"], scripts)
    assert list(sshd.cache_of("full").glob("tutti-qual/suites/*")) == []
