"""Run a command as root in the VM.

snvme is loaded, $TGT names the first drive and $TGTS all of them, the host's files are readable,
and whatever is written ends with the guest. Returns the command's status.
"""

import argparse
import json
import sys
from contextlib import closing

from tutti_native.errors import SetupError
from tutti_qual.inventory.hosts import add_host_options, choose_hosts
from tutti_qual.vm.launch import Launcher
from tutti_qual.vm.relay import relay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_host_options(parser.add_argument)
    parser.add_argument("--vm", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--no-module", action="store_true", help="leave snvme unloaded")
    parser.add_argument(
        "--timeout", type=float, default=3600, metavar="SECONDS", help="default: %(default)s"
    )
    parser.add_argument("command", nargs="+", metavar="-- COMMAND")


def run(args: argparse.Namespace) -> int:
    host, *others = choose_hosts(args, built_in_vm=True)
    if others:
        raise SetupError("a command runs in one VM. Give --host once.")
    launcher = Launcher.prepare(host)
    argv = args.command
    if not args.no_module:
        loader = [sys.executable, "-m", "tutti_qual.vm.inside"]
        argv = [*loader, str(launcher.module_dir), json.dumps(dict(host.module.params)), *argv]
    with closing(launcher.boot(argv)) as guest:
        return relay(guest, args.timeout)
