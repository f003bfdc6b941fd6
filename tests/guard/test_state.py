"""The journal and the locks."""

import json

import pytest

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.drive.journal import Journal, recorded_drives
from tutti_qual.drive.locks import HostLock, Lock

BDF = Bdf.parse("10000:08:00.0")


def test_a_journal_exists_only_while_it_lists_something():
    journal = Journal(BDF)
    journal.note("driver", {"disks": 1})
    assert Journal(BDF).get("driver") == {"disks": 1} and recorded_drives() == [BDF]
    journal.drop("driver")
    assert recorded_drives() == []


def test_only_the_filesystem_outlasts_a_reboot():
    journal = Journal(BDF)
    journal.note("driver", {"disks": 1})
    journal.note("filesystem", {"uuid": "x"})
    journal.path.write_text(json.dumps({**json.loads(journal.path.read_text()), "boot": "earlier"}))
    assert "driver" not in Journal(BDF) and "filesystem" in Journal(BDF)


@pytest.mark.parametrize("text", ["", "[]", '{"entries": 3}'])
def test_a_damaged_journal_is_reported_not_ignored(text):
    journal = Journal(BDF)
    journal.note("driver", {})
    journal.path.write_text(text)
    with pytest.raises(SetupError, match="cannot read the record"):
        Journal(BDF)


def test_a_failed_upgrade_keeps_the_shared_hold():
    with Lock("x") as one, Lock("x") as two:
        assert one.take(shared=True) and two.take(shared=True)
        assert not one.take()
        assert two.held_by_others()


def test_a_worker_gets_the_host_alone_only_once_the_others_release():
    with HostLock() as one, HostLock() as two:
        for lock in (one, two):
            lock.enter(alone=False, timeout=0)
        with pytest.raises(SetupError, match="other tutti-qual runs"):
            one.enter(alone=True, timeout=0)
        assert not two.wanted_by_others()
        assert one.claim_next_turn() and two.wanted_by_others() and not two.claim_next_turn()
        two.release()
        one.enter(alone=True, timeout=0)
        with pytest.raises(SetupError):
            two.enter(alone=False, timeout=0)
        one.share_again()
        two.enter(alone=False, timeout=0)
