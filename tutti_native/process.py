"""Running other programs: never through a shell, always with a deadline."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO

from tutti_native.errors import DeadlineError, SetupError

Word = str | os.PathLike[str]

_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"


def which(program: str) -> str | None:
    """Like shutil.which, but also looks where an ordinary user's PATH does not."""
    return shutil.which(program) or shutil.which(program, path=_SYSTEM_PATH)


def run(
    argv: Sequence[Word],
    *,
    timeout: float,
    check: bool = True,
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program and capture its text. `env` is added to this process's environment.

    Raises SetupError if it cannot start or, with `check`, fails; DeadlineError if it overruns,
    after killing its whole process group.
    """
    words = [os.fspath(word) for word in argv]
    try:
        child = subprocess.Popen(
            [which(words[0]) or words[0], *words[1:]],
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise SetupError(f"cannot run {words[0]}: {error.strerror}. Install it.") from None
    try:
        out, err = child.communicate(stdin, timeout=timeout)
    except subprocess.TimeoutExpired:
        kill_group(child)
        raise DeadlineError(f"`{shlex.join(words)}` did not end within {timeout:g} s") from None
    except BaseException:
        kill_group(child)
        raise
    if check and child.returncode:
        tail = "\n".join((out + err).strip().splitlines()[-30:])
        raise SetupError(f"`{shlex.join(words)}` ended with status {child.returncode}:\n{tail}")
    return subprocess.CompletedProcess(words, child.returncode, out, err)


def text_of(file: IO[bytes]) -> str:
    """All that a child has written to `file` so far, without moving its offset."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def kill_group(child: "subprocess.Popen[str] | subprocess.Popen[bytes]") -> None:
    """Kill a session leader and its children. One stuck in the kernel is left behind."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(5)
