"""What a lab's own packages add, through their entry points."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tutti_native.errors import SetupError

KINDS = ("tests", "doctor", "vendors")


@cache
def declared() -> tuple[EntryPoint, ...]:
    """One search of the installed packages, which takes an emulated guest a while."""
    found = entry_points()
    return tuple(each for kind in KINDS for each in found.select(group=f"tutti_qual.{kind}"))


def extensions(kind: str) -> Mapping[str, Any]:
    """The objects of the group `tutti_qual.KIND`, by name."""
    found = {}
    for each in (each for each in declared() if each.group == f"tutti_qual.{kind}"):
        what = f"{each.name} = {each.value} in the entry points {each.group}"
        if each.name in found:
            raise SetupError(f"{what} has a name that is taken. Rename it.")
        try:
            found[each.name] = each.load()
        except Exception as error:
            raise SetupError(
                f"{what} cannot be loaded: {type(error).__name__}: {error}. "
                "Mend its package, or uninstall it."
            ) from error
    return found
