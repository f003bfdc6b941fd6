"""What release 0.1.0 offered still works. A name that moves needs a row in aliases.py."""

import importlib
import re
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.released import commands, library

HERE = Path(__file__).parent
# Code that was deleted on purpose: a pattern for MODULE or MODULE.NAME, and the reason.
_PORT = "tutti_qual.suites.contract.port"
REMOVED = {
    **dict.fromkeys(
        (f"{_PORT}.{name}" for name in ("conditions", "csource", "preprocess", "ring")),
        "clang preprocesses and parses",
    ),
    f"{_PORT}.checkout.Checkout.source": "it gave the hand-written parser's view of a file",
    f"{_PORT}.cmake_*": "CMake is asked",
}


def released_modules():
    blocks = re.split(r"\n(?! )", (HERE / "library.txt").read_text().strip())
    return {name: lines for name, *lines in (block.split("\n  ") for block in blocks)}


def removed(name):
    return any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}.*") for each in REMOVED)


def breaks(name, lines):
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        return {name: f"{name}: {error}"}
    found = {line: library.broken(module, line) for line in lines}
    return {
        f"{name}.{re.split('[( ]', line)[0]}": f"{name}.{line} {how}"
        for line, how in found.items()
        if how
    }


@pytest.fixture(scope="module")
def all_breaks():
    return {k: v for each in released_modules().items() for k, v in breaks(*each).items()}


def test_the_library_keeps_its_names_and_signatures(all_breaks):
    if found := [text for name, text in all_breaks.items() if not removed(name)]:
        pytest.fail("\n".join(found), pytrace=False)


def test_each_listed_removal_is_real(all_breaks):
    for pattern in REMOVED:
        assert any(fnmatchcase(name, pattern) for name in all_breaks), pattern


def test_commands_flags_markers_fixtures_and_test_ids_remain():
    released = (HERE / "commands.txt").read_text().splitlines()
    now = set(commands.describe())
    if gone := [line for line in released if not now & {line, line.removesuffix(" in a suite")}]:
        pytest.fail("\n".join(f"{line} is gone" for line in gone), pytrace=False)


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a, b=1, c=2, d=3: None, True),
        (lambda a, b=1, **more: None, True),
        (lambda x, b=1, *, c=2: None, False),
        (lambda a, d=0, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
        (3, False),
    ],
)
def test_a_changed_signature_is_noticed(now, kept):
    assert (library.broken(SimpleNamespace(f=now), "f(a, b=1, *, c=2)") is None) == kept


def test_a_lost_name_member_or_base_is_noticed():
    class Drive:
        def __init__(self):
            self.serial = ""

        def size(self):
            return 0

    module = SimpleNamespace(Drive=Drive)
    assert not any(library.broken(module, line) for line in ("Drive.serial", "Drive.size()"))
    for line in ("Disk", "Drive.model", "Drive.size", "Drive.serial()", "Drive() < OSError"):
        assert library.broken(module, line), line
