"""A plugin that compiles the HOST kernels for ThreadSanitizer, whose runtime is preloaded."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from tutti_native.accel import Compiler

FLAGS = ["-g", "-fsanitize=thread"]
plain_compile = Compiler.compile


def sanitized_compile(
    self: Compiler,
    source: Path,
    defines: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
) -> Path:
    return plain_compile(self, source, defines, [*flags, *FLAGS])


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        del os.environ["LD_PRELOAD"]  # the compiler must not inherit it
        pytest.MonkeyPatch().setattr(Compiler, "compile", sanitized_compile)
