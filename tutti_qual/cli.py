"""The `tutti-qual` command: finds the subcommand and turns errors into one message."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from tutti_native.errors import QualError
from tutti_qual import commands


def _parser(wanted: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tutti-qual", description="Qualify hosts for GPU-direct storage."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    # Imports are slow in an emulated guest, so only help pays for all of them.
    for name in [wanted] if wanted in names else names:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        text = module.__doc__ or ""
        subparser = subparsers.add_parser(name, help=text.splitlines()[0], description=text)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:
        # Everything after `run` is pytest's, --help included.
        command = importlib.import_module(f"{commands.__name__}.run")
        args = argparse.Namespace(run=command.run, pytest_args=words[1:])
    else:
        args = _parser(words[0] if words else "").parse_args(words)
    try:
        return int(args.run(args))
    except QualError as error:
        print(f"tutti-qual: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
