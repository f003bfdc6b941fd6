"""Booting a guest that runs one command, joined to this process by three streams."""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from tutti_native.cache import cache_dir
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.process import kill_group, text_of
from tutti_native.waiting import wait_until
from tutti_qual.inventory.model import Vm
from tutti_qual.vm import hardware
from tutti_qual.vm.initramfs import build_initramfs
from tutti_qual.vm.kernels import Kernel
from tutti_qual.vm.places import place
from tutti_qual.vm.qemu import find_qemu
from tutti_qual.vm.swing import swinging
from tutti_qual.vm.unpack import fastest_form

_BOOT_SECONDS = 300
# An oops must end the guest, not hang it. Mitigations only slow a throwaway guest down.
_KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 oops=panic panic=-1 mitigations=off nokaslr "
    "no_timer_check tsc=reliable cryptomgr.notests printk.devkmsg=on"
)
_LOW_MEMORY_WARNING = re.compile(r".*possibly poor performance.*max-ram-below-4g.*\n")
_UDEVD = Path("/lib/systemd/systemd-udevd")
_PASSED_ON = ("HOME", "LANG", "LC_", "PYTHON", "SNVME_", "TUTTI_", "VIRTUAL_ENV")


class Guest:
    """A booted guest. It sees the host's files, but its writes end with it."""

    def __init__(
        self,
        vm: Vm,
        kernel: Kernel,
        argv: Sequence[str],
        modules: Sequence[Path] = (),
        cancelled: Callable[[], bool] = lambda: False,
        keep_errors: bool = False,
    ) -> None:
        """Load `modules` and start `argv` as root, in this process's working folder.

        With `keep_errors`, its standard error goes to `errors()` and there is no `stderr`.
        """
        self._resources = ExitStack()
        self._inherited: list[int] = []
        try:
            self._resources.enter_context(place(cancelled))
            self._start(vm, kernel, _job(vm, argv, modules), keep_errors)
            self._await_boot(cancelled)
        except BaseException:
            self.close()
            raise

    def console(self) -> str:
        return text_of(self._console).replace("\r\n", "\n")

    def errors(self) -> str:
        """What QEMU itself has said, and the command's standard error if it is kept."""
        return _LOW_MEMORY_WARNING.sub("", text_of(self._errors)) + text_of(self._command_errors)

    def await_end(self, patience: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._qemu.wait(patience)

    def running(self) -> bool:
        return self._qemu.poll() is None

    def status(self) -> int | None:
        """The command's exit status, once it has one."""
        _, ended, code = text_of(self._status).partition("exit ")
        return int(code) if ended and code.endswith("\n") else None

    def kill(self) -> None:
        if self.running():
            kill_group(self._qemu)

    def close(self) -> None:
        self._resources.close()

    def _file(self, size: int = 0) -> IO[bytes]:
        """A file with no name, so that nothing is left behind however this process ends."""
        file = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        try:
            file.truncate(size)
        except OSError as error:
            raise SetupError(
                f"cannot make a sparse file of {size >> 20} MiB for a VM's drive in "
                f"{tempfile.gettempdir()}: {error.strerror}. Lift `ulimit -f`, or set TMPDIR to a "
                "folder on ext4, XFS, Btrfs or tmpfs."
            ) from None
        self._inherited.append(file.fileno())
        return file

    def _start(self, vm: Vm, kernel: Kernel, job: str, keep_errors: bool) -> None:
        qemu = find_qemu()
        self._console, self._status, self._errors = (self._file() for _ in range(3))
        self._command_errors, initramfs = self._file(), self._file()
        files = {"job": job, "settings": _settings(vm, kernel)}
        initramfs.write(build_initramfs(kernel, {k: os.fsencode(v) for k, v in files.items()}))
        options = _kernel_options(vm)
        words = [*qemu.command, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"]
        words += hardware.machine_arguments(vm, qemu, lambda size: _path(self._file(size)))
        image = kernel.image if hardware.has_kvm() else fastest_form(kernel.image)
        words += ["-kernel", str(image), "-initrd", _path(initramfs), "-append", options]
        words += ["-fsdev", "local,id=host,path=/,security_model=none,readonly=on,multidevs=remap"]
        words += ["-device", "virtio-9p-pci,fsdev=host,mount_tag=host,bus=pcie.0,addr=1"]
        words += ["-device", "virtio-serial-pci,max_ports=5,bus=pcie.0,addr=2"]
        words += ["-serial", f"file:{_path(self._console)}"]
        words += _port("status", f"file,path={_path(self._status)}")
        with ExitStack() as far_ends:
            streams = []
            for name in ("stdin", "stdout", "stderr"):
                near, far = socket.socketpair()
                streams.append(self._resources.enter_context(near))
                self._inherited.append(far_ends.enter_context(far).fileno())
                kept = keep_errors and name == "stderr"
                file = f"file,path={_path(self._command_errors)}"
                words += _port(name, file if kept else f"socket,fd={far.fileno()}")
            self.stdin, self.stdout, self.stderr = streams
            words += self._swing_drives(vm, far_ends)
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *words],
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=self._inherited,
                start_new_session=True,
            )
        self._resources.callback(self.kill)

    def _swing_drives(self, vm: Vm, far_ends: ExitStack) -> list[str]:
        """Returns the arguments for a monitor of its own for each drive that swings."""
        words = []
        for slot in hardware.slots(vm):
            if slot.drive.throttle_swing_seconds:
                near, far = socket.socketpair()
                self._inherited.append(far_ends.enter_context(far).fileno())
                self._resources.enter_context(swinging(slot, self._resources.enter_context(near)))
                words += ["-chardev", f"socket,id=swing{slot.index},fd={far.fileno()}"]
                words += ["-mon", f"swing{slot.index},mode=control"]
        return words

    def _await_boot(self, cancelled: Callable[[], bool]) -> None:
        with suppress(DeadlineError):
            wait_until(
                lambda: text_of(self._status) or not self.running() or cancelled(),
                _BOOT_SECONDS,
                "the guest to boot",
            )
        if not text_of(self._status):
            said = (self.console() + self.errors()).strip().splitlines()[-25:]
            raise SetupError(
                "the VM did not boot. Run `make setup`, or try another --vm-kernel. "
                "Its last words:\n" + "\n".join(said)
            )


def _kernel_options(vm: Vm) -> str:
    options = _KERNEL_OPTIONS + (" intel_iommu=on" if vm.iommu else "")
    options += " slub_debug=FZP" if vm.slub_debug else ""
    options += " lockdown=integrity" if vm.lockdown else ""
    if ports := hardware.redirecting_ports(vm):  # ACS bits 2 and 3: requests and completions
        options += " pci=config_acs=" + ";".join(f"11xx@{port}" for port in ports)
    # QEMU 10 puts every controller in a subsystem, so only the kernel can give plain disks.
    if not any(slot.drive.multipath for slot in hardware.slots(vm)):
        options += " nvme_core.multipath=0"
    return options


def _path(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _port(name: str, backend: str) -> list[str]:
    device = f"virtserialport,chardev={name},name={name}"
    return ["-chardev", f"{backend},id={name}", "-device", device]


def _udevd() -> Path:
    if not _UDEVD.exists():
        raise SetupError(
            f"a VM with `udev: true` runs this machine's {_UDEVD}, which is missing. "
            "Run `make setup`, or install udev."
        )
    return _UDEVD


def _settings(vm: Vm, kernel: Kernel) -> str:
    values = {
        "RELEASE": kernel.release,
        "MODULES": kernel.modules,
        "HEADERS": kernel.headers,
        "UDEVD": _udevd() if vm.udev else "",
        "DISKS": sum(slot.drive.namespaces for slot in hardware.slots(vm)),
    }
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())


def _job(vm: Vm, argv: Sequence[str], modules: Sequence[Path]) -> str:
    every = hardware.slots(vm)
    targets = [str(s.target.bdf) for s in every if not s.drive.shadow_doorbells]
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), "/usr/sbin:/sbin"]
    environment = {
        **{name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)},
        "PATH": ":".join(filter(None, folders)),
        "TMPDIR": "/run/tmp",
        "TUTTI_QUAL_CACHE": str(cache_dir()),
        "TGT": targets[0] if targets else str(every[0].target.bdf),
        "TGTS": " ".join(targets),
    }
    assignments = [f"{name}={value}" for name, value in environment.items()]
    lines = [shlex.join(["insmod", str(module)]) for module in modules]
    lines.append(shlex.join(["cd", os.getcwd()]))
    # The host's env, so that the command is never one of busybox's look-alikes.
    lines.append("exec " + shlex.join(["/usr/bin/env", "-i", *assignments, *argv]))
    return "set -e\n" + "\n".join(lines) + "\n"
