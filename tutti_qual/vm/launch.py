"""Building on the host what a guest would be too slow to build, and booting it."""

import compileall
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tutti_native.accel import VENDORS, Compiler
from tutti_native.errors import SetupError
from tutti_native.gds.load.generator import KERNEL
from tutti_native.submit import precompile_host
from tutti_qual.host.standin_runtime import build_runtime
from tutti_qual.inventory.model import Host, Vm, built_modules
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.toolchain.module_build import build_module, build_standin
from tutti_qual.vm.guest import Guest
from tutti_qual.vm.kernels import Kernel, find_kernel


@dataclass(frozen=True)
class Launcher:
    """All that one VM needs, ready for any number of boots."""

    vm: Vm
    kernel: Kernel
    standin: Path | None
    module_dir: Path

    @classmethod
    def prepare(cls, host: Host) -> "Launcher":
        vm = host.vm or Vm()
        kernel = find_kernel(vm.kernel)
        can_build = kernel.headers.is_dir()
        if not can_build and not host.module.dir:
            raise SetupError(
                f"there are no headers for {kernel.release} at {kernel.headers}. "
                f"Install linux-headers-{kernel.release}, or pass --module-dir."
            )
        _byte_compile()
        precompile_host()
        Compiler(VENDORS["host"]).compile(KERNEL)
        build_runtime()
        standin = build_standin(kernel.headers) if can_build else None
        modules = (
            built_modules(host.module.dir) if host.module.dir else build_module(kernel.headers)
        )
        return cls(vm, kernel, standin, modules)

    def boot(
        self,
        argv: Sequence[str],
        cancelled: Callable[[], bool] = lambda: False,
        keep_errors: bool = False,
    ) -> Guest:
        modules = [self.standin] if self.standin and not self.vm.lockdown else []
        return Guest(self.vm, self.kernel, argv, modules, cancelled, keep_errors)


def _byte_compile() -> None:
    """A guest forgets what it compiles, so it would compile every module again on each boot."""
    for package in ("tutti_qual", "tutti_native"):
        for folder, subfolders, _ in os.walk(PACKAGES_DIR / package, followlinks=True):
            subfolders[:] = set(subfolders) - {"__pycache__", "runs"}
            compileall.compile_dir(folder, maxlevels=0, quiet=2)
