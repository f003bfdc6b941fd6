"""What CUDA's own headers declare: the reference for every vendor's runtime and intrinsics."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tutti_native.accel.library import sdk_roots
from tutti_native.accel.vendors import CUDA
from tutti_native.cache import cached, digest
from tutti_native.errors import SetupError
from tutti_qual.portcheck.checkout import without_comments
from tutti_qual.portcheck.clang import clang, find_clang, identity, stamp

NAME = r"\bcuda[A-Z]\w*"
FUNCTION, CONSTANT, TYPE = "function", "constant", "type"
_KINDS = {
    "FunctionDecl": FUNCTION,
    "EnumConstantDecl": CONSTANT,
    **dict.fromkeys(("TypedefDecl", "EnumDecl", "RecordDecl"), TYPE),
}
_INTRINSIC_HEADERS = (
    *("sm_*.h", "device_atomic_functions.h"),
    *("crt/sm_[78]0_rt.h", "crt/device_functions.h", "crt/math_functions.h"),
)
_SCALAR = r"(?:(?:const|unsigned|signed|long|short|int|char|float|double|void|size_t)\b[\s*]*)+"
_PARAMETER = rf"\s*{_SCALAR}\w*\s*(?:=\s*\w+\s*)?"
_PROTOTYPE = re.compile(
    rf"\b({_SCALAR})(?:__cdecl\s+)?(\w+)\s*\(((?:{_PARAMETER}(?:,{_PARAMETER})*)?)\)"
    r"\s*(?:__DEF_IF_HOST|__THROW|;)"
)
# builtins.h or clang itself declares these.
_BUILT_IN = re.compile(r"clock|clock64|__syncthreads|__builtin_\w+|__nv\w+")


@dataclass(frozen=True)
class Declared:
    kind: str
    parameters: tuple[str, ...] = ()  # their types


def cuda_headers() -> Path:
    for folder in (*(root / "include" for root in sdk_roots(CUDA)), Path("/usr/include")):
        if all((folder / name).is_file() for name in ("cuda_runtime.h", "crt/host_defines.h")):
            return folder.resolve()
    raise SetupError(
        "CUDA's headers were not found, so the checkout was not compiled. "
        "Run `pip install 'tutti-qual[port]'`, or set CUDA_HOME."
    )


def cuda_key() -> str:
    code = Path(__file__).read_bytes()
    return digest(identity(), str(cuda_headers()), stamp(cuda_headers() / "cuda_runtime.h"), code)


def derived() -> Path:
    """A folder with `api.json` and `intrinsics.h`."""

    def fill(folder: Path) -> None:
        (folder / "api.json").write_text(json.dumps(_read_api()))
        (folder / "intrinsics.h").write_text("\n".join(_intrinsics()))

    return cached(f"port/cuda-{cuda_key()}", fill)


@cache
def runtime_api() -> dict[str, Declared]:
    stored = json.loads((derived() / "api.json").read_text())
    return {name: Declared(kind, tuple(types)) for name, (kind, types) in stored.items()}


def _read_api() -> dict[str, tuple[str, list[str]]]:
    words = ["-x", "c", f"-I{cuda_headers()}", str(cuda_headers() / "cuda_runtime_api.h")]
    dump = clang(find_clang(), [*words, "-fsyntax-only", "-Xclang", "-ast-dump=json"])
    if dump.errors:
        raise SetupError(
            f"clang cannot read {dump.errors[0].file}: {dump.errors[0].message}. "
            "Set CUDA_HOME to a whole CUDA toolkit."
        )
    api = dict(_declarations(json.loads(dump.output)))
    macros = clang(find_clang(), [*words, "-E", "-dM"]).output
    for name, body in re.findall(rf"^#define ({NAME}) (.+)", macros, re.MULTILINE):
        api[name] = api.get(body.strip(), (CONSTANT, []))
    return api


def _declarations(parent: dict[str, Any]) -> Iterator[tuple[str, tuple[str, list[str]]]]:
    for node in parent.get("inner", []):
        if node.get("kind") in _KINDS and re.fullmatch(NAME, node.get("name", "")):
            parameters = (each for each in node.get("inner", []) if each["kind"] == "ParmVarDecl")
            types = [re.sub(r"\b(enum|struct) ", "", p["type"]["qualType"]) for p in parameters]
            yield node["name"], (_KINDS[node["kind"]], types)
        if node.get("kind") == "EnumDecl":
            yield from _declarations(node)


def _intrinsics() -> Iterator[str]:
    """CUDA's device functions on scalars, as bare declarations. clang cannot use the headers."""
    files = (
        file for pattern in _INTRINSIC_HEADERS for file in sorted(cuda_headers().glob(pattern))
    )
    seen = set()
    for file in files:
        text = without_comments(file.read_text(errors="replace"))
        for result, name, parameters in _PROTOTYPE.findall(text):
            # The headers declare some twice, for different platforms.
            types = [re.findall(_SCALAR, each)[:1] for each in parameters.split(",")]
            key = (name, re.sub(r"const|\bint\b|void\b(?!\s*\*)|\s", "", str(types)))
            if key not in seen and not _BUILT_IN.fullmatch(name):
                seen.add(key)
                yield f"__device__ {result} {name}({' '.join(parameters.split())});"
