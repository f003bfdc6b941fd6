"""The module's names for faults and for profiles of them, read from its sources."""

import re

from tutti_qual.toolchain.module_build import SOURCES

_NAME = r'"([a-z\d-]+)"'


def switches() -> set[str]:
    """Every single name that the `fault` parameter takes."""
    text = "".join(path.read_text() for path in (SOURCES / "faults").glob("*.c"))
    return set(re.findall(_NAME, "".join(re.findall(r"seeded\([^)]*", text))))


def members(profile: str) -> set[str]:
    """The single names that `profile` stands for."""
    text = (SOURCES / "faults/profiles.c").read_text()
    found = re.search(rf" {profile.replace('-', '_')}\[\] = \{{(.*?)\}}", text, re.DOTALL)
    if not found:
        return {profile}
    return {name for member in re.findall(_NAME, found[1]) for name in members(member)}
