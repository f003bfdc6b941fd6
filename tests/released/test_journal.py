"""Release 0.1.0 wrote stored/journal in a guest, and was killed with a filesystem mounted."""

import json
from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_qual.drive import host, journal, module, node, restore

STORED = Path(__file__).with_name("stored") / "journal"
BDF = Bdf.parse("0000:00:04.0")
DRIVE = json.loads((STORED / "0000_00_04.0.json").read_text())


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    for file in STORED.iterdir():
        (tmp_path / file.name.replace("_", ":")).write_bytes(file.read_bytes())
    monkeypatch.setattr(journal, "STATE_DIR", tmp_path)


def test_what_the_killed_run_changed_is_found_in_the_same_boot(tmp_path, monkeypatch):
    (tmp_path / "boot").write_text(DRIVE["boot"])
    monkeypatch.setattr(journal, "_BOOT_ID", tmp_path / "boot")
    monkeypatch.setattr(module, "inode", lambda _: DRIVE["entries"]["driver"]["module"])
    opened = journal.Journal(BDF)
    assert {key: opened.get(key) for key in DRIVE["entries"]} == DRIVE["entries"]
    assert journal.recorded_drives() == [BDF] and restore.is_stale(opened)
    assert node.recorded_nodes() == {DRIVE["entries"]["node"]["inode"]: BDF}
    assert host.loaded_by_a_run(journal.Journal())
    assert journal.Journal().get("huge pages") == {"before": 0, "added": 16}


def test_after_a_reboot_its_filesystem_is_still_to_be_wiped():
    opened = journal.Journal(BDF)
    assert opened.get("filesystem") == DRIVE["entries"]["filesystem"] and restore.is_stale(opened)
    assert "driver" not in opened and not journal.Journal()
