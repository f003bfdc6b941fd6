"""Loading, unloading and recognising snvme. The callers decide whether they may."""

import ctypes
import errno
import os
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tutti_native.errors import DeadlineError, SetupError
from tutti_native.snvme import abi
from tutti_native.waiting import wait_until
from tutti_qual.host import processes
from tutti_qual.host.drives import attribute
from tutti_qual.host.kernel_log import KernelLog
from tutti_qual.inventory.model import CORE_MODULE, built_modules, split_parameter

SYSFS = Path("/sys/module/snvme")
CORE = CORE_MODULE
_FILES = {CORE: "snvme-core.ko", "snvme": "snvme.ko"}  # in the order of loading
RELEASE_SECONDS = 5  # udev may still have a disk open that has just gone
_KEPT_INODES = Path("/dev/.tutti-qual")
_SIGN = "Sign it with an enrolled key and pass --module-dir, or turn Secure Boot off"
_MATCH = "Build it for the running kernel, or boot its own (in the VM, with --vm-kernel)"
_CURES = {
    errno.ENOEXEC: _MATCH,
    errno.ENOENT: "Load the drivers it needs first, and keep snvme-core.ko beside snvme.ko",
    errno.EINVAL: f"Check the module parameters. {_MATCH}",
    errno.ERANGE: "Check the module parameters",
    errno.EOPNOTSUPP: "Load the GPU driver whose peer-memory symbols it needs",
    errno.ENODEV: "Load the GPU driver whose peer-memory symbols it needs",
    errno.EPERM: f"Run as root on a host that allows modules. Under lockdown: {_SIGN}",
    errno.EKEYREJECTED: _SIGN,
    errno.ENOKEY: _SIGN,
}


class LoadError(SetupError, OSError):
    """The kernel refused a module; `errno` is its answer."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)

    def __str__(self) -> str:
        return str(self.strerror)


def inode(path: str | Path) -> int | None:
    """sysfs and devtmpfs do not reuse inode numbers, so one tells an object from its successor."""
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def is_loaded(name: str = "snvme") -> bool:
    return os.path.exists(f"/sys/module/{name}/initstate")


def is_ours() -> bool:
    """Whether the loaded snvme is this project's, and not its build with seeded faults."""
    version = attribute(SYSFS / "version") or ""
    return version.startswith("tutti-qual") and "faults" not in version


def refcount() -> int:
    return int(attribute(SYSFS / "refcnt") or 0)


def parameter(name: str) -> str | None:
    return attribute(SYSFS / "parameters" / name)


def write_parameter(name: str, value: object) -> None:
    (SYSFS / "parameters" / name).write_text(str(value))


def nodes() -> dict[int, int]:
    """The minor of every /dev/ssnvmeN, by the node's inode."""
    folder, prefix = os.path.split(abi.NODE_PREFIX)
    with os.scandir(folder) as listing:
        found = [
            (entry.inode(), entry.name[len(prefix) :])
            for entry in listing
            if entry.name.startswith(prefix)
        ]
    return {number: int(minor) for number, minor in found if minor.isdigit()}


def keep_inodes(minors: Iterable[int]) -> None:
    """Link these nodes elsewhere, so that removing them frees no inode.

    Tutti's module corrupts kernel memory when the inode of a node that was opened is freed after
    the node itself. One test is about that, and the others go round it. A reboot clears the links.
    """
    if is_ours():
        return
    for path in (f"{abi.NODE_PREFIX}{minor}" for minor in minors):
        _KEPT_INODES.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.link(path, _KEPT_INODES / str(inode(path)))


def other_openers(paths: list[str]) -> list[processes.Holder]:
    """The other processes that hold any of these nodes of the module."""
    # An idle module is the common case, and much cheaper to see than every process's files.
    if not paths or attribute(SYSFS / "refcnt") == "0" or not is_loaded():
        return []
    found = processes.openers({(stat.S_IFCHR, os.stat(path).st_rdev): path for path in paths}).found
    return [holder for holder in found if holder.pid != os.getpid()]


def module_folder(folder: Path | None) -> Path:
    """The folder to load from: `folder`, checked, or a build of ours for the running kernel."""
    if folder is not None:
        folder = built_modules(folder)
        if not (folder / _FILES["snvme"]).is_file():
            raise SetupError(f"{folder} holds no snvme.ko. Name the folder of a built module.")
        return folder
    from tutti_qual.toolchain.module_build import build_module

    release = os.uname().release
    headers = Path("/lib/modules", release, "build")
    if not headers.exists():
        raise SetupError(
            f"snvme cannot be built: there are no kernel headers at {headers}. "
            f"Install linux-headers-{release}, or pass --module-dir."
        )
    return build_module(headers)


def missing_modules(folder: Path) -> list[str]:
    """The modules in `folder` that are not loaded yet, in the order of loading."""
    return [
        name for name, file in _FILES.items() if (folder / file).exists() and not is_loaded(name)
    ]


def require_loaded_as_asked(folder: Path | None, params: Mapping[str, str]) -> None:
    """Refuse a loaded module that is another build than `folder`'s, or has other parameters."""
    loaded = [name for name in _FILES if is_loaded(name)]
    differences = [
        f"{name} is not the build in {folder}"
        for name in loaded
        if folder and (name == "snvme" or (folder / _FILES[name]).exists())
        if not _is_build(name, folder / _FILES[name])
    ]
    for key, value in params.items():
        owner, name = split_parameter(key)
        now = attribute(f"/sys/module/{owner}/parameters/{name}")
        if owner in loaded and (now is None or _plain(now) != _plain(value)):
            differences.append(f"{owner} has {name}={now or '(not shown)'} and not {value}")
    if differences:
        raise SetupError(
            f"the module that was asked for cannot be qualified, because the loaded "
            f"{' and '.join(differences)}. It may be serving other drives, so it stays. Unload it "
            "or reboot, use --vm, or ask for no module folder or parameters to qualify it as found."
        )


def _is_build(name: str, file: Path) -> bool:
    """The kernel shows a module's build id as the very note that its file holds."""
    note = Path("/sys/module", name, "notes/.note.gnu.build-id")
    return note.exists() and note.read_bytes() in file.read_bytes()


def _plain(value: str) -> str:
    """A parameter's value, whichever way the kernel accepts or shows it."""
    with suppress(ValueError):
        return str(int(value, 0))
    return {"y": "1", "yes": "1", "on": "1", "n": "0", "no": "0", "off": "0"}.get(
        value.lower(), value
    )


def load_module(folder: Path | None, params: Mapping[str, str]) -> None:
    """Load snvme from `folder`, or ours, and leave it loaded. A failure leaves nothing loaded.

    A parameter named `snvme_core.X` goes to the core module.
    """
    folder = module_folder(folder)
    arguments = {name: _arguments(name, params) for name in _FILES}
    if arguments[CORE] and not (folder / _FILES[CORE]).exists():
        raise SetupError(
            f"a parameter is for {CORE}, and {folder} holds no {_FILES[CORE]}. Drop it, or name "
            "a module that has a core with --module-dir."
        )
    loaded: list[str] = []
    try:
        for name in missing_modules(folder):
            with KernelLog() as log:
                _insert(folder / _FILES[name], arguments[name], log)
                loaded.append(name)
                _refuse_ignored_parameters(folder / _FILES[name], log)
        wait_until(lambda: os.path.exists(abi.CONTROL_PATH), 10, f"{abi.CONTROL_PATH} to appear")
    except Exception:
        for name in reversed(loaded):
            unload(name)
        raise


def _arguments(module: str, params: Mapping[str, str]) -> str:
    words = []
    for key, value in params.items():
        owner, name = split_parameter(key)
        if re.search(r'["\n\0]', value):
            raise SetupError(f"{key}={value!r} cannot be a module parameter. Write it NAME=VALUE.")
        if owner == module:
            words.append(f'{name}="{value}"')
    return " ".join(words)


def _insert(file: Path, arguments: str, log: KernelLog) -> None:
    # insmod would turn the errno into text, and tests of a refused load need the number.
    image = file.read_bytes()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.init_module(image, ctypes.c_ulong(len(image)), os.fsencode(arguments)):
        code = ctypes.get_errno()
        said = "".join(f"\n  kernel: {line}" for line in log.lines()[-5:])
        cure = _CURES.get(code, "Look for the cause in the kernel log")
        release = os.uname().release
        text = f"{file} does not load on Linux {release}: {os.strerror(code)}. {cure}.{said}"
        raise LoadError(code, text)


def _refuse_ignored_parameters(file: Path, log: KernelLog) -> None:
    """The kernel only warns of a misspelt parameter, and the run would qualify the default."""
    if unknown := re.findall(r"snvme\w*: unknown parameter '(.*)' ignored", log.text()):
        text = f"{file} has no parameter {unknown[0]}. `modinfo -p {file}` lists those it has."
        raise LoadError(errno.EINVAL, text)


def unload(name: str = "snvme") -> None:
    """Raises OSError with EAGAIN while the module is in use."""
    if name == "snvme":
        keep_inodes(nodes().values())
    if ctypes.CDLL(None, use_errno=True).delete_module(name.encode(), os.O_NONBLOCK):
        code = ctypes.get_errno()
        raise OSError(code, f"unloading {name}: {os.strerror(code)}")


def unload_when_idle(name: str, patience: float = RELEASE_SECONDS) -> None:
    """As `unload`, but a user gets `patience` seconds to let go."""

    def unloaded() -> bool:
        with suppress(BlockingIOError):
            unload(name)
            return True
        return False

    try:
        wait_until(unloaded, patience, f"{name} to fall idle")
    except DeadlineError:
        unload(name)
