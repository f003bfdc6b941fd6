"""Where results came from: the tool, the command, and the hardware that they are to speak for."""

import functools
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from tutti_native.errors import QualError
from tutti_native.process import run
from tutti_qual import __version__

UNKNOWN = "unknown"
_CHECKOUT = Path(__file__).resolve().parents[1]
_BUILT_FROM = Path(__file__).with_name("COMMIT")  # filled in by setup.py or by `git archive`


@dataclass(frozen=True)
class Tool:
    version: str = UNKNOWN
    commit: str = UNKNOWN  # ends in -dirty if tracked files had been edited

    def __str__(self) -> str:
        return f"tutti-qual {self.version} ({self.commit[:12]}{self.commit[40:]})"


@functools.cache
def this_tool() -> Tool:
    commit = _BUILT_FROM.read_text().strip().replace("$Format:%H$", UNKNOWN)
    if (_CHECKOUT / "pyproject.toml").exists() and (_CHECKOUT / ".git").exists():
        git = ["git", "--no-optional-locks", "-C", str(_CHECKOUT)]
        try:
            commit = run([*git, "rev-parse", "HEAD"], timeout=30).stdout.strip()
            commit += "-dirty" * bool(run([*git, "status", "-s", "-uno"], timeout=30).stdout)
        except (QualError, OSError):
            commit = UNKNOWN
    return Tool(__version__, commit)


@dataclass(frozen=True)
class Invocation:
    """One command that wrote into a run's folder."""

    argv: list[str]
    selected: int
    deselected: int
    left_out: dict[str, int] = field(default_factory=dict)  # the deselected tests, by file
    every_file: bool = True  # false if paths or --ignore kept some of the suites from being counted
    addopts: str = ""  # PYTEST_ADDOPTS
    started: float = 0
    tool: Tool = Tool()
    baseline: str = ""  # the file, with a digest of its limits
    folder: str = ""  # the working one

    @property
    def command(self) -> str:
        addopts = f"PYTEST_ADDOPTS={shlex.quote(self.addopts)} " * bool(self.addopts)
        return addopts + shlex.join(self.argv)

    @property
    def selection(self) -> str:
        counts = f"{self.selected} of {self.selected + self.deselected} tests selected"
        return counts if self.every_file else f"{counts}, from only part of the suites"


@dataclass(frozen=True)
class Hardware:
    """What a host has or declares. Drives are addresses, and GPUs are indexes."""

    drives: tuple[str, ...] = ()
    gpus: tuple[int, ...] = ()
    listed_drives: tuple[str, ...] = ()  # by the inventory
    listed_gpus: tuple[int, ...] = ()
    scratch: tuple[str, ...] = ()
    busy: tuple[str, ...] = ()  # holding the host's own filesystems or swap
    gds: bool = False
    disposable: bool = False
    via: tuple[str, ...] = ()  # the accesses that it is qualified with

    @property
    def stock_only(self) -> bool:
        return self.via == ("stock",)

    @property
    def free(self) -> list[str]:
        """The drives that a level which writes must cover."""
        return [each for each in self.drives if each in self.scratch or each not in self.busy]

    def __or__(self, other: "Hardware") -> "Hardware":
        """Nothing is forgotten, so a narrower run cannot shrink what a level must cover."""
        merged = {
            name: tuple(sorted({*mine, *theirs})) if isinstance(mine, tuple) else mine or theirs
            for (name, mine), theirs in zip(vars(self).items(), vars(other).values(), strict=True)
        }
        return Hardware(**merged)  # type: ignore[arg-type]
