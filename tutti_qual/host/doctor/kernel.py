"""Whether this kernel can build, load and feed a module."""

import re
from collections.abc import Iterator

from tutti_native.process import which
from tutti_qual.host.doctor.finding import Finding, Scope, ok, problem, unknown, warning
from tutti_qual.host.doctor.module import is_signed, module_files
from tutti_qual.host.machine import Machine, list_names, read_int, read_text

_HUGE_PAGES = 16  # what a run reserves for a bound drive
_HUGE_KIB = 2048


def privileges(scope: Scope) -> Iterator[Finding]:
    user = re.search(
        r"^Uid:\s+\d+\s+(\d+)", read_text(scope.machine / "proc/self/status") or "", re.M
    )
    if not user:
        yield unknown("/proc/self/status cannot be read", "mount /proc")
    elif user[1] == "0":
        yield ok("running as root")
    else:
        yield warning("not root: drive tests need it, and so do some checks here", "use sudo")


def bare_metal(scope: Scope) -> Iterator[Finding]:
    flags = re.search(r"^flags\s*:(.*)", read_text(scope.machine / "proc/cpuinfo") or "", re.M)
    maker = read_text(scope.machine / "sys/class/dmi/id/sys_vendor")  # QEMU can hide the flag
    if not flags:
        yield unknown("/proc/cpuinfo has no x86 flags to tell by", "run systemd-detect-virt")
    elif "hypervisor" in flags[1].split() or (maker or "").strip() == "QEMU":
        yield warning(
            "this is a virtual machine: its links, ACS and IOMMU may be emulated, and say "
            "nothing of the hardware below",
            "qualify hardware on bare metal, which Tutti requires",
        )
    else:
        yield ok("the CPU reports no hypervisor")


def headers(scope: Scope) -> Iterator[Finding]:
    release = scope.machine.release
    folder = f"lib/modules/{release}/build"
    builds_ours = scope.host.module.dir is None and not scope.machine.has_module("snvme")
    lack = problem if builds_ours else warning
    cure = f"install linux-headers-{release} (Debian, Ubuntu) or kernel-devel-{release} (Red Hat)"
    stamp = read_text(scope.machine / f"{folder}/include/generated/utsrelease.h")
    if stamp is None:
        yield lack(f"/{folder} holds no kernel headers, so no module can be built", cure)
    elif f'"{release}"' not in stamp:
        yield lack(f"/{folder} is not for the running {release}: it has {stamp}", cure)
    else:
        yield ok(f"/{folder} matches the running kernel")
    if missing := " and ".join(tool for tool in ("make", "gcc") if not which(tool)):
        yield lack(f"no module can be built without {missing}", f"install {missing}", "tools")


def module_loading(scope: Scope) -> Iterator[Finding]:
    machine = scope.machine
    if machine.kernel_option("MODULES") is False:
        yield problem("the kernel was built without CONFIG_MODULES", "boot one that has it")
    elif read_text(machine / "proc/sys/kernel/modules_disabled") == "1":
        yield problem("kernel.modules_disabled is 1", "remove that sysctl setting, and reboot")
    else:
        yield _signature_policy(scope)


def _signature_policy(scope: Scope) -> Finding:
    demands = _signature_demands(scope.machine)
    if causes := " and ".join(name for name, active in demands.items() if active):
        files = module_files(scope)
        if files and all(map(is_signed, files)):
            return unknown(
                f"under {causes} only trusted modules load; these are signed, by a key that may "
                "or may not be enrolled",
                "compare `modinfo -F signer` with `mokutil --list-enrolled`",
            )
        return problem(
            f"unsigned modules are refused, because of {causes}",
            "sign the modules with an enrolled key and pass --module-dir, or boot without "
            "Secure Boot, lockdown and signature enforcement; --via stock needs no module",
        )
    if unread := " and ".join(name for name, active in demands.items() if active is None):
        return unknown(
            f"the state of {unread} cannot be read",
            "run as root, with sysfs and with securityfs on /sys/kernel/security",
        )
    return ok("unsigned modules may load")


def _signature_demands(machine: Machine) -> dict[str, bool | None]:
    def state(text: str | None, lax: str, option: str) -> bool | None:
        if text is not None:
            return lax not in text
        return False if machine.kernel_option(option) is False else None

    lockdown = read_text(machine / "sys/kernel/security/lockdown")
    enforce = read_text(machine / "sys/module/module/parameters/sig_enforce")
    demands = {"kernel lockdown": state(lockdown, "[none]", "SECURITY_LOCKDOWN_LSM")}
    if machine.kernel_option("MODULE_SIG_FORCE"):
        return {**demands, "CONFIG_MODULE_SIG_FORCE": True}
    return {**demands, "module.sig_enforce": state(enforce, "N", "MODULE_SIG")}


def huge_pages(scope: Scope) -> Iterator[Finding]:
    machine = scope.machine
    pool = machine / f"sys/kernel/mm/hugepages/hugepages-{_HUGE_KIB}kB"
    free, promised = read_int(pool / "free_hugepages"), read_int(pool / "resv_hugepages")
    memory = re.search(r"^MemAvailable:\s+(\d+)", read_text(machine / "proc/meminfo") or "", re.M)
    if list_names(machine / "sys/kernel/mm") is not None and not pool.exists():
        yield problem(
            "the kernel offers no 2 MiB huge pages, which rings longer than a page need",
            "boot a kernel with CONFIG_HUGETLBFS",
        )
    elif free is None or promised is None or not memory:
        yield unknown("the huge page pool cannot be read", "mount /sys and /proc")
    elif free - promised >= _HUGE_PAGES:
        yield ok(f"at least {_HUGE_PAGES} pages of 2 MiB are free")
    elif int(memory[1]) >= 4 * _HUGE_PAGES * _HUGE_KIB:
        yield ok(f"fewer than {_HUGE_PAGES} pages of 2 MiB are free; a run reserves its own")
    else:
        yield problem(
            f"{free - promised} pages of 2 MiB are free, and only {int(memory[1]) >> 10} MiB of "
            f"memory is left to make {_HUGE_PAGES} from",
            f"free some memory, or boot with hugepagesz=2M hugepages={_HUGE_PAGES}",
        )
