"""Describes what users type: subcommands, flags, make targets, markers, fixtures and test ids.

It is also the plugin that reads these out of a real collection.
"""

import argparse
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import tutti_qual.commands

CHECKOUT = Path(tutti_qual.__file__).parents[1]


def describe():
    return sorted({*_subcommands(), *_make_targets(), *_port_checks(), *_collection()})


def _subcommands():
    for module in pkgutil.iter_modules(tutti_qual.commands.__path__):
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"tutti_qual.commands.{module.name}").add_arguments(parser)
        required = [each.option_strings or ["VALUE"] for each in parser._actions if each.required]
        yield " ".join(["command", module.name, *(words[0] for words in required)])
        yield from _flags(f"command {module.name}", parser._actions)


def _flags(prefix, actions):
    positions = [action for action in actions if not action.option_strings]
    for action in actions:
        for name in action.option_strings or [f"argument-{positions.index(action) + 1}"]:
            yield f"{prefix} {name}{'' if action.nargs == 0 else ' VALUE'}"
            yield from (f"{prefix} {name} {choice}" for choice in action.choices or ())
            if isinstance(action, argparse._AppendAction) or action.nargs in ("*", "+", "..."):
                yield f"{prefix} {name} repeated"


def _make_targets():
    names = re.findall(r"^([a-z][\w-]*):(?!=)", (CHECKOUT / "Makefile").read_text(), re.M)
    return [f"make {name}" for name in names]


def _port_checks():
    """These are collected only with a Tutti checkout, whose files give them their parameters."""
    for file in CHECKOUT.glob("suites/contract/port/test_*.py"):
        for name in re.findall(r"^def (test_\w+)", file.read_text(), re.M):
            yield f"test contract/port/{file.name}::{name}"


def _collection():
    argv = [
        sys.executable,
        "-m",
        "tutti_qual",
        "run",
        "--collect-only",
        "-qq",
        "-p",
        Path(__file__).stem,
    ]
    env = {**os.environ, "PYTHONPATH": f"{CHECKOUT}:{Path(__file__).parent}"}
    done = subprocess.run(argv, cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"^found (.*)", done.stdout, re.M)


def pytest_collection_finish(session):
    config = session.config
    groups = [group for group in config._parser._groups if group.name.startswith("tutti")]
    names = {name for group in groups for option in group.options for name in option.names()}
    parser = getattr(config._parser, "optparser", None) or config._parser._getparser()
    lines = [
        *_flags("option", [each for each in parser._actions if names & {*each.option_strings}])
    ]
    markers = {re.split(r"[:(]", line)[0] for line in config.getini("markers")}
    lines += [f"marker {name}" for name in markers]
    for name, plugin in config.pluginmanager.list_name_plugin():
        where = " in a suite" if name.endswith("conftest.py") else ""
        if where or "tutti" in name:
            values = inspect.getmembers(plugin, lambda x: "FixtureFunction" in type(x).__name__)
            lines += [f"fixture {each.name}{where}" for _, each in values if each.name[0] != "_"]
    for item in session.items:
        lines.append(f"test {item.nodeid.partition('suites/')[2]}")
    print("".join(f"\nfound {line}" for line in lines))
