"""Runs in the guest: loads snvme, then becomes the user's command.

Arguments: the module's folder, its parameters as JSON, then the command.
"""

import json
import os
import signal
import sys
from pathlib import Path

from tutti_native.errors import QualError
from tutti_qual.drive.module import load_module


def main(folder: str, params: str, *command: str) -> int:
    try:
        load_module(Path(folder), json.loads(params))
    except QualError as error:
        print(f"tutti-qual: {error}", file=sys.stderr)
        return 2
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"tutti-qual: cannot run {command[0]} in the VM: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
