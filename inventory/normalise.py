"""An inventory as plain data in the file's own shape, which loads again to the same inventory."""

import dataclasses
import datetime
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutti_native.pci import Bdf
from tutti_qual.inventory.loader import VERSION
from tutti_qual.inventory.model import Host, Inventory

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,14}")


def normalise(inventory: Inventory) -> dict[str, Any]:
    """Defaults are filled in; keys that have no value are left out."""
    return {"version": VERSION, "hosts": {n: entry_of(h) for n, h in inventory.hosts.items()}}


def entry_of(host: Host) -> dict[str, Any]:
    entry: dict[str, Any] = plain(host)
    del entry["name"]
    if entry.pop("more_gds_dirs"):
        entry["gds_dir"] = plain(host.gds_dirs)
    for key in ("tags", "via", "vars"):
        if not entry[key]:
            del entry[key]
    entry["module"]["params"] = {
        name: int(value) if _DECIMAL.fullmatch(value) else value
        for name, value in host.module.params.items()
    }
    return entry


def plain(value: Any) -> Any:
    if isinstance(value, Bdf | Path | datetime.date):
        return str(value)
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return value
