"""The selector, put through a real compiler with empty stand-ins for shims and SDK headers."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tutti_native.process import run
from tutti_qual.portcheck.cases import Request, checkout_of
from tutti_qual.portcheck.checkout import (
    DEPARTS,
    INCLUDE,
    SELECTOR,
    Checkout,
    Finding,
    missing,
    shim_of,
    switch,
)

Choice = tuple[str, ...]


def choices(request: Request) -> dict[str, Choice]:
    """No profile, each one, and each two."""
    tree = checkout_of(request)
    if not tree or not tree.has(SELECTOR):
        return {"file": ()} if tree else {}
    chosen = tree.profiles()
    pairs = [pair for pair in itertools.combinations(tree.all_profiles(), 2) if {*pair} & {*chosen}]
    every: list[Choice] = [(), *((profile,) for profile in chosen), *pairs]
    return {"+".join(choice) or "none": choice for choice in every}


def choice_gaps(tree: Checkout, choice: Choice) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory(prefix="tutti-selector-") as folder:
        yield from selector_gaps(tree, choice, Path(folder))


def selector_gaps(tree: Checkout, choice: Choice, scratch: Path) -> Iterator[Finding]:
    if not tree.has(SELECTOR):
        yield missing(SELECTOR, "include the chosen vendor's header")
        return
    compiler = _prepare(tree, scratch) + [f"-D{switch(profile)}=1" for profile in choice]
    done = run([*compiler, "-M"], timeout=120, check=False, env={"LC_ALL": "C"})
    line = tree.line_of(SELECTOR, switch(choice[-1] if choice else ""))
    if len(choice) == 1:
        error = next((text for text in done.stderr.splitlines() if "error" in text), "")
        problem = f"refuses it ({error.partition('error: ')[2]})" if done.returncode else ""
        if problem := problem or _wrong_headers(tree, choice[0], done.stdout):
            text = f"with {switch(choice[0])} the selector {problem}. Mend that profile's branch."
            yield Finding("", SELECTOR, line, text)
    elif not done.returncode:
        # Any other error may come from the stand-ins, and so proves nothing.
        errors = run([*compiler, "-fsyntax-only"], timeout=120, check=False, env={"LC_ALL": "C"})
        if "static assertion failed" not in errors.stderr:
            what = " and ".join(map(switch, choice)) or "no profile chosen"
            yield Finding(
                "", SELECTOR, line, f"compiles with {what}. Add an #error for that.", DEPARTS
            )


def _prepare(tree: Checkout, scratch: Path) -> list[str]:
    """Copy the selector and its helpers. Shims are emptied: their faults are other findings."""
    shims = {shim_of(profile) for profile in tree.all_profiles()}
    waiting, absent = [SELECTOR], set()
    while waiting:
        path = waiting.pop()
        copy = scratch / "tree" / tree.actual(path)
        if copy.exists() or path.startswith(".."):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path in shims:
            copy.touch()
            continue
        shutil.copyfile(tree.file(path), copy)
        for name in tree.includes(path):
            if found := tree.resolve(path, name):
                waiting.append(found)
            else:
                absent.add(name[1:-1])
    for name in absent:
        # A header that Tutti itself should have is not stood in for.
        if ".." not in name and not name.startswith(("/", "tutti/", "csrc/", "gpu_vendor/")):
            (scratch / "sdk" / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / "sdk" / name).touch()
    copies = [scratch / "tree" / tree.actual(each) for each in (INCLUDE, "tutti", ".", SELECTOR)]
    folders = [*copies[:-1], scratch / "sdk"]
    includes = [f"-I{folder}" for folder in folders]
    return ["c++", "-std=c++17", "-w", *includes, "-x", "c++", str(copies[-1])]


def _wrong_headers(tree: Checkout, profile: str, dependencies: str) -> str:
    def included(name: str) -> bool:
        headers = [f"/gpu_vendor/{name}.h"] + ["/sdk/cuda_runtime.h"] * (name == "cuda")
        return any(word.endswith(tuple(headers)) for word in dependencies.split())

    if not included(profile):
        return f"does not include {'cuda_runtime.h' if profile == 'cuda' else shim_of(profile)}"
    others = [name for name in tree.all_profiles() if name != profile and included(name)]
    return f"also includes the {others[0].upper()} profile's header" if others else ""
