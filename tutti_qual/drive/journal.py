"""What runs have changed on this host, written down before each change is made."""

import json
import os
from pathlib import Path
from typing import Any

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.drives import attribute, entries

STATE_DIR = Path("/var/lib/tutti-qual")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# A reboot undoes everything but what was written to the drive.
_LASTING = ("filesystem",)


class Journal:
    """One file of named entries. It exists only while there is something to undo.

    A drive's journal is written under that drive's lock, and the host's under `host_state`.
    """

    def __init__(self, subject: Bdf | str = "host") -> None:
        self.path = STATE_DIR / f"{subject}.json"
        self._entries: dict[str, Any] = {}
        self.writer = 0  # the process that wrote it last
        self.reload()

    def reload(self) -> None:
        try:
            saved = json.loads(self.path.read_bytes())
            kept, this_boot = dict(saved["entries"]), saved["boot"] == attribute(_BOOT_ID)
            self.writer = saved["pid"]
        except FileNotFoundError:
            kept, this_boot = {}, True
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SetupError(
                f"cannot read the record {self.path} ({error}). Check the host by hand, "
                "then delete that file."
            ) from None
        self._entries = {key: kept[key] for key in kept if this_boot or key in _LASTING}

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def note(self, key: str, value: object) -> None:
        if self._entries.get(key) != value:
            self._save({**self._entries, key: value})

    def drop(self, key: str) -> None:
        if key in self._entries:
            self._save({name: value for name, value in self._entries.items() if name != key})

    def _save(self, kept: dict[str, Any]) -> None:
        try:
            if kept:
                text = json.dumps(
                    {"boot": attribute(_BOOT_ID), "pid": os.getpid(), "entries": kept}
                )
                _replace(self.path, text)
            else:
                self.path.unlink(missing_ok=True)
        except OSError as error:
            raise SetupError(
                f"cannot write {self.path}: {error.strerror}. Nothing is changed without a "
                "record, so make that folder writable."
            ) from None
        self._entries = kept


def _replace(path: Path, text: str) -> None:
    """Swap in the new text so that a kill or a power cut leaves it, or the old, whole."""
    os.makedirs(path.parent, mode=0o700, exist_ok=True)
    draft = path.with_suffix(".new")
    with open(draft, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def recorded_drives() -> list[Bdf]:
    files = [file for file in entries(STATE_DIR) if file.suffix == ".json"]
    return [Bdf.parse(file.stem) for file in files if ":" in file.stem]
