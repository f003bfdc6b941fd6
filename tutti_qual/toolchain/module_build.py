"""Building our snvme and the stand-in GPU driver for a kernel, once per version of the sources."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tutti_native.cache import cached, digest
from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.toolchain.compilers import OVERRIDE, require_compiler

SOURCES = Path(__file__).resolve().parent.parent / "kernel_module"

WARNINGS = "warnings.txt"  # beside a module that did not build with warnings as errors

_SHARED = ("include", "compat")
_BUILD_TIMEOUT = 1200
_NO_BTF = "CONFIG_DEBUG_INFO_BTF_MODULES="  # it would need pahole, and nothing here reads it


def kernel_release(headers: Path) -> str:
    """The release, as `uname -r` gives it, that a kernel build tree belongs to."""
    try:
        text = (headers / "include/generated/utsrelease.h").read_text()
    except OSError:
        text = ""
    if found := re.search(r'UTS_RELEASE "([^"/]+)"', text):
        return found[1]
    raise SetupError(
        f"{headers} holds no configured kernel headers. Install the kernel's headers package "
        "(linux-headers-RELEASE), or pass prebuilt modules with --module-dir."
    )


def build_module(headers: Path, *, faults: bool = False) -> Path:
    """The folder that holds snvme.ko; with `faults`, the build whose defects can be switched on."""
    if faults:
        return _build("snvme-faults", headers, ".", (".", "faults"), "SNVME_FAULTS=y")
    return _build("snvme", headers, ".", (".",))


def build_standin(headers: Path) -> Path:
    """The stand-in GPU driver's .ko file."""
    return _build("standin", headers, "standin", ("standin",)) / "tutti_standin_gpu.ko"


def compile_against_nvidia(headers: Path, nv_p2p: Path) -> None:
    """Compile our backend and the stand-in with NVIDIA's own header. Raises if they disagree."""
    with _copied(_sources((".", "standin"))) as scratch:
        shutil.copy(nv_p2p, scratch / "include")
        for top, part in ((".", "peer_nvidia.o"), ("standin", "nvidia.o")):
            run_kbuild(headers, scratch / top, ("KCPPFLAGS=-DSNVME_NV_P2P", part))


def _sources(folders: tuple[str, ...]) -> dict[str, bytes]:
    return {
        str(path.relative_to(SOURCES)): path.read_bytes()
        for folder in (*folders, *_SHARED)
        for path in sorted((SOURCES / folder).iterdir())
        if (path.suffix in (".c", ".h", ".sh") and not path.name.endswith(".mod.c"))
        or path.name == "Kbuild"
    }


@contextmanager
def _copied(sources: dict[str, bytes]) -> Iterator[Path]:
    # Kbuild cannot cope with spaces or shell characters, which the cache's path may have.
    plain = re.fullmatch(r"[\w./-]+", tempfile.gettempdir())
    with tempfile.TemporaryDirectory(prefix="snvme-", dir=None if plain else "/tmp") as scratch:
        for relative, content in sources.items():
            copy = Path(scratch, relative)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(content)
        yield Path(scratch)


def _build(name: str, headers: Path, top: str, folders: tuple[str, ...], *settings: str) -> Path:
    release = kernel_release(headers)
    sources = _sources(folders)

    def fill(folder: Path) -> None:
        with _copied(sources) as scratch:
            words = (*settings, "modules")
            try:
                run_kbuild(headers, Path(scratch, top), words)
            except SetupError as error:
                # A kernel or compiler that we have not met may warn of its own headers.
                if "warnings being treated as errors" not in str(error):
                    raise
                run_kbuild(headers, Path(scratch, top), ("SNVME_ALLOW_WARNINGS=y", *words))
                (folder / WARNINGS).write_text(str(error))
            for module in Path(scratch, top).glob("*.ko"):
                shutil.copy(module, folder)

    key = digest(*sources, *sources.values(), os.environ.get(OVERRIDE, ""))
    return cached(f"modules/{name}-{release}-{key}", fill)


def run_kbuild(headers: Path, folder: Path, words: tuple[str, ...]) -> None:
    jobs, compiler = len(os.sched_getaffinity(0)), require_compiler(headers)
    try:
        run(
            ["make", f"-sj{jobs}", "-C", headers, f"M={folder}", compiler.setting, _NO_BTF, *words],
            timeout=_BUILD_TIMEOUT,
            # Variables given to an outer `make test` are not Kbuild's.
            env={"MAKEFLAGS": "", "PATH": compiler.path},
        )
    except SetupError as error:
        raise SetupError(
            f"the kernel module does not build for {kernel_release(headers)}: {error}\n"
            "Check that make is installed, or pass prebuilt modules with --module-dir."
        ) from None
