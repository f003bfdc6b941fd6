"""Runs pytest with the HOST kernels compiled for ThreadSanitizer, whose runtime is preloaded."""

import os
import sys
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


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]  # the compiler must not inherit it
    pytest.MonkeyPatch().setattr(Compiler, "compile", sanitized_compile)
    sys.exit(pytest.main(sys.argv[1:]))
