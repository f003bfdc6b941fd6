import pytest

from tutti_qual.drive import journal, locks


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    """Keeps these tests away from the host's own locks and records."""
    monkeypatch.setattr(locks, "RUN_DIR", tmp_path / "run")
    monkeypatch.setattr(journal, "STATE_DIR", tmp_path / "state")
