"""Install what is missing: system packages, a guest kernel, QEMU and the Allure generator."""

import argparse

from tutti_qual.provision import provision, provision_port


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--no-vm", action="store_true", help="only what a lab host needs")
    scope.add_argument("--port", action="store_true", help="only what checking a port needs")
    scope.add_argument("--tests", action="store_true", help="also what `make test` needs")


def run(args: argparse.Namespace) -> int:
    if args.port:
        provision_port()
    else:
        provision(vm=not args.no_vm, tests=args.tests)
    return 0
