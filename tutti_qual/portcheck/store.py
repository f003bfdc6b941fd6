"""Keeps results between runs, and between a run's supervisor and its worker."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from tutti_native.accel.vendors import VENDORS
from tutti_native.cache import cache_dir, digest
from tutti_native.errors import SetupError
from tutti_native.process import which
from tutti_qual.portcheck.checkout import Checkout
from tutti_qual.portcheck.clang import stamp
from tutti_qual.portcheck.cuda_api import cuda_key

T = TypeVar("T")
P = ParamSpec("P")
_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CUDAFLAGS", "CPATH", "CPLUS_INCLUDE_PATH")


def scratch(tree: Checkout) -> Path:
    """A folder that lasts as long as `tree`."""
    return Path(tree.once(scratch, lambda: tempfile.TemporaryDirectory(prefix="tutti-port-")).name)


def opened(tree: Checkout) -> set[str]:
    """Each file that a tool has read or sought so far, SDKs and third parties included."""
    return tree.once(opened, set)


def _tools() -> str:
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    named = {*_VARIABLES, *(name for vendor in VENDORS.values() for name in vendor.root_variables)}
    settings = sorted(x for x in os.environ.items() if x[0] in named or x[0].startswith("CMAKE_"))
    try:
        compiler = cuda_key()
    except SetupError:
        compiler = ""
    return digest(*code, str(settings), repr(VENDORS), compiler, stamp(which("cmake") or ""))


def _state(tree: Checkout, file: str) -> str:
    """A relative name is in the scratch folder, whose files are new in each run."""

    def find() -> str:
        full = scratch(tree) / file
        by_content = (tree.named(full) or not os.path.isabs(file)) and full.is_file()
        return digest(full.read_bytes()) if by_content else stamp(full)

    return tree.once((_state, file), find)


def kept(
    tree: Checkout, slot: str, key: str, make: Callable[[], T], read: Callable[[T], Iterable[str]]
) -> T:
    """What `make` last gave for this slot, if the key and the files that it `read` are the same."""
    file = cache_dir() / "port/results" / digest(str(tree.top)) / digest(slot)
    temporary = f"{scratch(tree)}/"
    key = digest(key.replace(temporary, ""), tree.once(_tools, _tools))
    value: T
    with suppress(OSError, pickle.UnpicklingError, EOFError):
        old_key, states, stored = pickle.loads(file.read_bytes())
        if old_key == key and all(_state(tree, name) == was for name, was in states.items()):
            opened(tree).update(filter(os.path.isabs, states))
            value = pickle.loads(stored)
            return value
    value = make()
    states = {name: _state(tree, name) for name in {x.removeprefix(temporary) for x in read(value)}}
    with suppress(OSError):  # the next run is only slower
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as new:
            new.write(pickle.dumps((key, states, pickle.dumps(value))))
        os.replace(new.name, file)
    return value


def remembered(
    rule: Callable[Concatenate[Checkout, P], Iterable[T]],
) -> Callable[Concatenate[Checkout, P], list[T]]:
    """The rule, run again only when the checkout, an SDK or a tool has changed."""

    @wraps(rule)
    def recall(tree: Checkout, /, *args: P.args, **named: P.kwargs) -> list[T]:
        def read(_: object) -> list[str]:
            return [x for x in opened(tree).copy() if not x.startswith(f"{scratch(tree)}/")]

        slot = str((rule.__module__, rule.__name__, tree.accel, args, named))
        key = f"{tree.layout} {tree.inputs()}"
        return kept(tree, slot, key, lambda: list(rule(tree, *args, **named)), read)

    return recall
