"""Guest kernels: fetched into the cache by series, or found on this machine."""

import os
import re
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tutti_native.cache import cached
from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.toolchain.archive import archive, distribution
from tutti_qual.toolchain.compilers import fetch_compiler

# The release that ships each series, oldest first. `7.x` is the newest 7 that it has.
_SERIES = {
    "debian": {
        "5.10": "bullseye",
        "6.1": "bookworm",
        "6.12": "bookworm",
        "7.x": "trixie-backports",
    },
    "ubuntu": {"5.15": "jammy", "6.8": "jammy"},
}
_DEFAULT = {"debian": "6.1", "ubuntu": "6.8"}


@dataclass(frozen=True)
class Kernel:
    release: str
    image: Path
    modules: Path  # the folder that holds modules.dep
    headers: Path  # what `make -C` takes; absent where only prebuilt modules can be loaded


def known_series() -> list[str]:
    """The series that this distribution's archive supplies."""
    return list(_SERIES[distribution()[0]])


def find_kernel(spec: str | None) -> Kernel:
    """The kernel for a series, a path or `host`. None is the default series."""
    if spec == "host":
        return _from_image(Path(f"/boot/vmlinuz-{os.uname().release}"))
    spec = spec or _DEFAULT[distribution()[0]]
    if suites := _suites(spec):
        kernel = _from_path(spec, cached(f"kernels/{spec}", partial(_fetch, spec, suites)))
        fetch_compiler(kernel.headers, suites)
        return kernel
    return _from_path(spec, Path(spec).absolute())


def _suites(series: str) -> list[str]:
    """Where a series and its compiler are; nothing if it is no series. `7.x` brings each 7.N."""
    family, own = distribution()
    table = _SERIES[family]
    suite = table.get(series) or table.get(re.sub(r"^(\d+)\.\d+$", r"\1.x", series))
    if not suite:
        return []
    if (own, series) in {("noble", "6.8"), ("trixie", "6.12")}:
        suite = own  # its compiler is this machine's
    codename = suite.removesuffix("-backports")
    return list(dict.fromkeys([codename, f"{codename}-updates", f"{codename}-security", suite]))


def _from_path(spec: str, path: Path) -> Kernel:
    if path.is_file():
        return _from_image(path)
    # Debian's 7.x keeps the image among the modules until it is installed.
    images = [*path.glob("boot/vmlinuz-*")] or [*path.glob("usr/lib/modules/*/vmlinuz")]
    if len(images) != 1:
        raise SetupError(
            f"there is no guest kernel {spec!r}. Give one of {', '.join(known_series())}, `host`, "
            "a vmlinuz file, or a folder of unpacked kernel packages with one vmlinuz."
        )
    return _from_image(images[0])


def _from_image(image: Path) -> Kernel:
    release = _release_of(image)
    among_modules = image.match(f"usr/lib/modules/{release}/vmlinuz")
    for root in (image.parents[4] if among_modules else image.parent.parent, Path("/")):
        for modules in (root / "lib/modules" / release, root / "usr/lib/modules" / release):
            if (modules / "modules.dep").exists():
                unpacked = root / "usr/src" / f"linux-headers-{release}"
                headers = unpacked if unpacked.is_dir() else modules / "build"
                return Kernel(release, image, modules, headers)
    raise SetupError(
        f"no modules.dep for {release} in {image.parent.parent}/lib/modules or /lib/modules. "
        "Unpack that kernel's modules there and run `depmod -b` on the folder."
    )


def _release_of(image: Path) -> str:
    """Read the version string that the x86 boot protocol's header points to."""
    try:
        with image.open("rb") as file:
            head = file.read(0x11000)
    except OSError as error:
        raise SetupError(
            f"cannot read the kernel {image}: {error.strerror}. "
            f"Make it readable, or pass --vm-kernel {_DEFAULT[distribution()[0]]}."
        ) from None
    if head[0x202:0x206] != b"HdrS" or len(head) < 0x11000:
        raise SetupError(f"{image} is not an x86 kernel image. Give a vmlinuz or bzImage file.")
    (offset,) = struct.unpack_from("<H", head, 0x20E)
    return head[offset + 0x200 :].split(b" ", 1)[0].decode(errors="replace")


def _fetch(series: str, suites: list[str], root: Path) -> None:
    with archive(suites) as packages:
        names = set(packages.names("linux-"))
        release = _newest(series, names)
        needs = packages.dependencies(f"linux-headers-{release}")
        wanted = {name for name in needs if re.match("linux-.*(headers|kbuild)", name)}
        if suites[-1].endswith("-backports"):  # its build tools may need a newer libc than ours
            (tools,) = (name for name in wanted if "kbuild" in name)
            packages.unpack_with_libraries(tools, root)
            wanted.remove(tools)
        parts = ("image", "binary", "base", "modules", "modules-extra", "headers")
        wanted |= {f"linux-{part}-{release}" for part in parts}
        packages.unpack(sorted(wanted & names), root)
    base = root if (root / "lib/modules" / release / "kernel").is_dir() else root / "usr"
    run(["depmod", "-b", base, release], timeout=900)
    # Debian's headers include their common half by an absolute path.
    makefile = root / "usr/src" / f"linux-headers-{release}" / "Makefile"
    if not makefile.is_symlink():
        text = makefile.read_text()
        makefile.write_text(re.sub("(?<=[ =])/usr/src/", lambda _: f"{root}/usr/src/", text))


def _newest(series: str, names: set[str]) -> str:
    version = re.escape(series).replace("x", r"\d+")
    pattern = re.compile(
        rf"linux-image-({version}\.[\d.-]+(?:\+deb[\d.]+)?(?:\+\d+)?-(?:amd64|generic))"
    )
    releases = [
        match[1]
        for name in names
        if (match := pattern.fullmatch(name)) and f"linux-headers-{match[1]}" in names
    ]
    if not releases:
        raise SetupError(
            f"the package archive offers no {series} kernel. Check that `apt-get update` works, "
            "or pass --vm-kernel the path of a kernel."
        )
    return max(releases, key=lambda release: [int(n) for n in re.findall(r"\d+", release)])
