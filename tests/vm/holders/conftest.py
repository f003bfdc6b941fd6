import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tutti_native.waiting import wait_until
from tutti_qual.drive import guard
from tutti_qual.host.drives import describe, find_by_serial
from tutti_qual.inventory.model import Target

from ..guard.rig import SECONDS, binding_of, checksum


def pytest_ignore_collect(config):
    return not config.option.inventory or None


class Rig(NamedTuple):
    target: Target
    disk: Path  # the last namespace, which is the easiest to overlook
    controller: Path
    other_port: Path
    neighbour: Path  # the disk of another drive

    def assert_refused(self, *words):
        before = checksum(self.disk), binding_of(self.target.bdf)
        with pytest.raises(guard.RefusalError) as refused:
            guard.check(self.target, allowed=True)
        assert (checksum(self.disk), binding_of(self.target.bdf)) == before
        assert any(all(word in str(use) for word in words) for use in refused.value.uses), str(
            refused.value
        )

    def await_accepted(self):
        """The kernel lets go of a closed ring's files in its own time."""

        def accepted():
            try:
                guard.check(self.target, allowed=True)
            except guard.RefusalError as error:
                print(error)
                return False
            return True

        wait_until(accepted, 60, "the drive to be accepted again")


@pytest.fixture(scope="session")
def _rig(site):
    assert site.in_vm
    target, neighbour = site.host.targets

    def other_port():
        ports = [describe(bdf) for bdf in find_by_serial(target.serial) if bdf != target.bdf]
        return next((port for port in ports if len(list(port.controller.glob("nvme*"))) == 2), None)

    other = wait_until(other_port, SECONDS, "the second port")
    drive = describe(target.bdf)
    disk = drive.namespaces[-1].path
    with disk.open("r+b") as file:  # data with no signature, which a write would show in
        file.seek(1 << 20)
        file.write(bytes(range(256)) * 256)
        os.fsync(file)
    neighbour_disk = describe(neighbour.bdf).namespaces[0].path
    return Rig(target, disk, drive.controller_node, other.controller_node, neighbour_disk)


@pytest.fixture
def rig(_rig, monkeypatch):
    """Each test must leave the drive idle, which shows that its cure works."""
    monkeypatch.setattr(guard, "_PROBE_SECONDS", 0)
    yield _rig
    _rig.await_accepted()
