"""Installs the suite on a host over OpenSSH, and starts workers there."""

import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from tutti_native.errors import HOST_SETUP, DeadlineError, SetupError
from tutti_native.process import which
from tutti_qual.runner import links
from tutti_qual.runner.job import command
from tutti_qual.runner.remote.bundle import Bundle
from tutti_qual.runner.remote.user_files import UserFiles
from tutti_qual.runner.user_setup import UserSetup
from tutti_qual.site import Site

_SSH_FAILED = 255
_PASSED_ON = ("TUTTI_QUAL_DRIVER_DIR", "TUTTI_QUAL_DEVICE_ARCH", "TUTTI_QUAL_DEVICE_FLAGS")
_SETTINGS = (
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
)
_bundle_for = functools.cache(Bundle.for_python)  # it reads every file, which once is enough


class _SshLink(links.ProcessLink):
    def postmortem(self) -> links.Death:
        death = super().postmortem()
        if self._child.returncode not in (_SSH_FAILED, None):
            return death
        said = death.logs["worker's errors"].strip().splitlines()[-1:] or ["the host went silent"]
        reason = f"the connection was lost ({said[0]}). The host restores itself; rerun it."
        return replace(death, reason=reason, category=HOST_SETUP, logs={}, blame_test=False)


class SshTransport:
    over_network = True

    def __init__(self, destination: str, config: Path | None, as_root: bool) -> None:
        self._destination = destination
        self._as_root = as_root
        self._sudo: list[str] = []
        self._import_paths: list[Path] = []
        self._ssh = ["ssh", "-T", *(["-F", str(config)] if config else [])]
        self._ssh += [f"-o{setting}" for setting in _SETTINGS]

    def prepare(self, site: Site) -> Site:
        if not which("ssh"):
            raise SetupError("ssh is not installed on this machine. Install openssh-client.")
        facts = self._probe()
        needs_sudo = self._as_root and facts["uid"] != "0"
        self._check(facts, needs_sudo)
        if needs_sudo:
            self._sudo = ["sudo", "-n", "-H", "--"]
            facts = self._probe()
            self._check(facts, needs_sudo=False)
        major, minor = map(int, facts["version"].split("."))
        bundle = _bundle_for((major, minor))
        if bundle.key not in facts["installed"].split():
            with bundle.archive().open("rb") as archive:
                self._ask("install", bundle.key, stdin=archive, timeout=900)
        self._key, self._python = bundle.key, facts["python"]
        self._suites, self._installed = Path(facts["suites"]), facts["installed"].split()
        self._packages = self._suites / bundle.key
        return site

    def send(self, setup: UserSetup, files: UserFiles) -> UserSetup:
        """Copy the user's files unless the host has them, and return the set-up as it is there."""
        if files.checksums and not self._has(files):
            with tempfile.TemporaryFile() as archive:
                key = f"user-{files.write(archive)}"
                archive.seek(0)
                if key not in self._installed:
                    self._ask("install", key, stdin=archive, timeout=900)
            setup = setup.mirrored(self._suites / key, files.includes)
        self._import_paths = [setup.on_host(each) for each in files.import_paths]
        return replace(setup, import_paths=())

    def _has(self, files: UserFiles) -> bool:
        with tempfile.TemporaryFile() as checksums:
            checksums.write(files.checksums)
            checksums.seek(0)
            return "tutti-qual has them" in self._ask("has", stdin=checksums, timeout=120)

    def connect(self, cancelled: Callable[[], bool]) -> links.Link:
        return _SshLink(self.python_argv(links.WORKER))

    def recover(self, target: str) -> str:
        return links.run_recovery(self.python_argv(links.CLI, *links.recovery_words(target)))

    def _check(self, facts: dict[str, str], needs_sudo: bool) -> None:
        lacks = {
            "Python 3.10 or newer": "python" not in facts,
            "tar": "lacks-tar" in facts,
            "sudo (or log in as root)": needs_sudo and "lacks-sudo" in facts,
        }
        if missing := [name for name, lacking in lacks.items() if lacking]:
            raise SetupError(
                f"{self._destination} lacks {' and '.join(missing)}. Install it there."
            )
        if facts["machine"] != os.uname().machine:
            raise SetupError(
                f"{self._destination} is {facts['machine']} and this machine is "
                f"{os.uname().machine}. Start the run from a machine like the host."
            )

    def _probe(self) -> dict[str, str]:
        lines = self._ask("probe", timeout=120).splitlines()
        facts = [line.partition("tutti-qual ")[2].partition(" ") for line in lines]
        found = {name: value for name, _, value in facts if name}
        if "installed" not in found:
            raise SetupError(f"{self._destination} does not run commands. Give its user a shell.")
        return found

    def _argv(self, *words: str) -> list[str]:
        script = Path(__file__).with_name("on_host.sh").read_text()
        remote = shlex.join([*self._sudo, "sh", "-c", script, "sh", *words])
        return [*self._ssh, "--", self._destination, remote]

    def python_argv(self, module: str, *words: str) -> list[str]:
        settings = [f"{name}={os.environ[name]}" for name in _PASSED_ON if name in os.environ]
        settings.append(f"PYTHONPATH={':'.join(map(str, [self._packages, *self._import_paths]))}")
        python = command(self._python, self._packages, module)
        return self._argv("run", self._key, "env", *settings, *python, *words)

    def _ask(self, *words: str, timeout: float, stdin: IO[bytes] | None = None) -> str:
        try:
            done = subprocess.run(
                self._argv(*words),
                stdin=stdin or subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise DeadlineError(
                f"{self._destination} did not finish the {words[0]} step within {timeout:g} s. "
                "Check that it responds."
            ) from None
        if done.returncode == 0:
            return done.stdout
        said = " ".join(done.stderr.strip().splitlines()[-3:]).rstrip(".")
        if done.returncode == _SSH_FAILED:
            advice = f"Check that `ssh {self._destination} true` works with no prompt."
            raise SetupError(f"cannot log in to {self._destination}: {said}. {advice}")
        if self._sudo and "sudo" in said:
            advice = "Let that user run sudo with no password, or log in as root."
            raise SetupError(f"sudo on {self._destination} was refused: {said}. {advice}")
        raise SetupError(f"the {words[0]} step failed on {self._destination}: {said}")
