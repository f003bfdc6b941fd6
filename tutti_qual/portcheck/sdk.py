"""The headers that a profile is compiled against: its vendor's, or CUDA's under its prefix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tutti_native.accel.library import sdk_roots
from tutti_native.accel.vendors import HOST, VENDORS, Vendor
from tutti_native.cache import cached, digest
from tutti_qual.portcheck.checkout import Checkout, shim_of, without_comments
from tutti_qual.portcheck.clang import STANDIN, clang, find_clang
from tutti_qual.portcheck.cuda_api import cuda_headers, cuda_key, derived

CUDA_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h")
BRIDGED = ("cuda", "maca")  # MetaX's cu-bridge has headers with NVIDIA's names
_MORE_HEADERS = {
    "maca": ("mcr/maca.h", "mcr/mc_runtime_api.h"),
    "hip": ("hip/hip_runtime.h",),
}
_PINNED_FLAGS = {"maca": "mcMallocHost", "hip": "hipHostMalloc"}
_NOT_IN_CUDA = "__device__ unsigned __lane_id();\n__device__ long long wall_clock64();\n"
_DEVICE_PRELUDE = """\
#include "{standin}/builtins.h"
// An SDK keeps its device half for its own compiler, so it is read as host code for both sides.
#pragma push_macro("__CUDA__")
#pragma push_macro("__CUDACC__")
#pragma push_macro("__CUDA_ARCH__")
#pragma push_macro("{compiler}")
#pragma push_macro("{arch}")
#undef __CUDA__
#undef __CUDACC__
#undef __CUDA_ARCH__
#undef {compiler}
#undef {arch}
#pragma clang force_cuda_host_device begin
#include <{header}>
#pragma clang force_cuda_host_device end
#pragma pop_macro("{arch}")
#pragma pop_macro("{compiler}")
#pragma pop_macro("__CUDA_ARCH__")
#pragma pop_macro("__CUDACC__")
#pragma pop_macro("__CUDA__")
#include "{standin}/qualifiers.h"
#include "{derived}/intrinsics.h"
"""


@dataclass(frozen=True)
class Sdk:
    vendor: Vendor
    installed: Path | None  # the vendor's own headers, if they are here
    flags: tuple[str, ...] = ()
    device_prelude: str = ""
    sought: tuple[Path, ...] = ()  # each place where the vendor's header would have been taken


def vendor_of(tree: Checkout, profile: str) -> Vendor:
    """A vendor that we do not know has the prefix and the header that its shim mostly uses."""
    if profile in VENDORS:
        return VENDORS[profile]
    shim = tree.code(shim_of(profile))
    prefixes = Counter(re.findall(r"\bcuda([A-Z]\w*)\W+([a-z]+)\1\b", shim))
    prefix = Counter(each for _, each in prefixes).most_common(1)[0][0] if prefixes else profile
    included = re.findall(r"include\s*<((?!tutti/)[\w./]+)>", shim)
    own = [name for name in included if re.search(rf"\b({prefix}|{profile})", name)]
    header = max(own, key=lambda name: "runtime" in name, default=f"{prefix}_runtime.h")
    return replace(HOST, name=profile, prefix=prefix, header=header, libraries=tuple(own))


def counterpart(vendor: Vendor, name: str) -> str:
    """The vendor's spelling of one of CUDA's runtime names."""
    stem, spellings = name.removeprefix("cuda"), vendor.spellings
    key = {"DeviceProp": "Properties", "PointerAttributes": "Attributes"}.get(stem, stem)
    if key in spellings:
        return spellings[key]
    starts = {"DevAttr": spellings.get("DevAttr"), "HostAlloc": _PINNED_FLAGS.get(vendor.name)}
    for start, own in starts.items():
        if own and re.match(f"{start}[A-Z]", stem):
            return own + stem.removeprefix(start)
    return vendor.prefix + stem


def headers_of(vendor: Vendor) -> list[str]:
    usual = [f"{vendor.name}.h", *(f"{vendor.prefix}_runtime{end}.h" for end in ("", "_api"))]
    named = [name for name in vendor.libraries if name.endswith(".h")]
    return list(dict.fromkeys([vendor.header, *_MORE_HEADERS.get(vendor.name, usual), *named]))


def compiler_macros(profile: str) -> tuple[str, str]:
    """What the vendor's compiler defines: in both passes, and in the device pass."""
    return f"__{profile.upper()}CC__", f"__{profile.upper()}_ARCH__"


def find_sdk(vendor: Vendor, folders: Sequence[str]) -> Sdk:
    """`folders` are those that CMake gives the profile's sources."""
    if vendor is HOST:
        return Sdk(vendor, None)
    roots = (root / "include" for root in sdk_roots(vendor))
    tops = [*map(Path, folders), *roots, Path("/usr/include")]
    sought = tuple(each / vendor.header for each in tops)
    depth = vendor.header.count("/")
    own = next((each.parents[depth] for each in sought if each.is_file()), None)
    if vendor.name == "cuda":
        own = cuda_headers()
    key = digest(cuda_key(), repr(vendor), Path(__file__).read_bytes())
    made = cached(f"port/{vendor.name}-{key}", lambda folder: _derive(vendor, folder))
    places = [own or made / "include"]
    if vendor.name in BRIDGED or not own:
        places = [STANDIN / "libcu", *places, places[0] / "cccl", made / "forwarding"]
    # Naming the system's own folder again would break the C++ library's #include_next.
    flags = [f"-isystem{place}" for place in places if place != Path("/usr/include")]
    flags += vendor.header_flags if own else ()
    prelude = made / ("installed.h" if own and vendor.name != "cuda" else "device.h")
    return Sdk(vendor, own, tuple(flags), str(prelude), sought)


def _derive(vendor: Vendor, folder: Path) -> None:
    compiler, arch = compiler_macros(vendor.name)
    header = "cuda_runtime.h" if vendor.name == "cuda" else vendor.header
    files = {
        "device.h": _DEVICE_PRELUDE.format(
            standin=STANDIN, derived=derived(), header=header, compiler=compiler, arch=arch
        )
    }
    if vendor.name != "cuda":
        files["device.h"] += _NOT_IN_CUDA
        # An SDK may include the C++ library, which must not be read as device code with it.
        files["installed.h"] = f'#include "{STANDIN}/library.h"\n#include "device.h"\n'
        files |= {f"forwarding/{name}": f"#include <{header}>\n" for name in CUDA_HEADERS}
        files |= {f"include/{name}": text for name, text in _renamed_headers(vendor).items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _renamed_headers(vendor: Vendor) -> dict[str, str]:
    """CUDA's go into a folder of their own, behind one header for each of the vendor's names."""
    top, own_driver = cuda_headers(), vendor.driver_prefix not in ("", vendor.prefix)
    entry = "#pragma once\n#include <cuda_runtime.h>\n" + "#include <cuda.h>\n" * own_driver
    opened = clang(find_clang(), ["-x", "c++", "-M", f"-I{top}", "-"], entry).includes
    used = {Path(file).resolve() for _, file in opened}
    files = {
        f"derived/{file.relative_to(top)}": _renamed(vendor, file.read_text(errors="replace"))
        for file in used
        if file.is_relative_to(top) and "NVIDIA" in file.read_text(errors="replace")[:2000]
    }
    files |= dict.fromkeys(headers_of(vendor), entry.replace("<cuda", "<derived/cuda"))
    usual = {names[0]: vendor.prefix + call for call, names in vendor.symbols.items()}
    aliases = "".join(
        f"#define {own} {name}\n" for own, name in usual.items() if not own.startswith(name)
    )
    files[vendor.header] += aliases if not own_driver else ""
    atomic = (STANDIN / "libcu/cuda/atomic").read_text()
    return files | {f"{vendor.prefix}/atomic": re.sub(r"\bcuda\b", vendor.prefix, atomic)}


def _renamed(vendor: Vendor, text: str) -> str:
    driver = vendor.driver_prefix or vendor.prefix

    def rename(match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith(("#", '"')):
            return word
        if re.match("cuda[A-Z]", word):
            return counterpart(vendor, word)
        word = word.replace("CUDA", vendor.name.upper())
        return re.sub("^cu(?=[A-Z])", driver, re.sub("^CU", driver.upper(), word))

    words = r'#\s*include[^\n]*|"[^"\n]*"|\b_*(?:cu|CU)\w+'
    text = re.sub(words, rename, without_comments(text))
    text = re.sub(r"(#\s*include\s*)<((?:cuda|crt/)\w*\.h)>", r"\1<derived/\2>", text)
    # The vendor's version is unknown, so the command line may set it.
    return re.sub(r"(?m)^#define (\w+_VERSION) +\d+\s*?$", r"#ifndef \1\n\g<0>\n#endif", text)
