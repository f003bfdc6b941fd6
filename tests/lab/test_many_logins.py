"""A host with more drives than its sshd takes logins at once."""

import json

from tests.lab.sshd import Sshd
from tests.runs import qualify, write

SAMPLE = """
    import pathlib, pytest
    from unittest.mock import MagicMock
    from tutti_native.waiting import wait_until
    from tutti_qual.drive import session

    session.DriveSession = lambda *_: MagicMock(finished=False)

    @pytest.mark.safe
    def test_meets_the_others(site):
        folder = pathlib.Path(site.host.vars["folder"])
        (folder / f"here {site.target.bdf}").touch()
        wait_until(lambda: len([*folder.glob("here *")]) == len(site.host.targets), 240, "all")
"""
DRIVES = 4


def test_every_drive_gets_its_worker_at_once(tmp_path):
    targets = [{"bdf": f"ffff:{bus:02x}:00.0"} for bus in range(DRIVES)]
    host = {"ssh": "rack", "targets": targets, "vars": {"folder": str(tmp_path)}}
    write(tmp_path, "lab.yaml", json.dumps({"hosts": {"rack": host}}))
    write(tmp_path, "test_sample.py", SAMPLE)
    write(tmp_path, "id", "#!/bin/sh\necho 0").chmod(0o755)  # so no sudo is needed
    with Sshd(tmp_path, "MaxStartups 2") as sshd:
        sshd.add_host("rack", f"{tmp_path}:/usr/bin:/bin")
        words = "--inventory=lab.yaml", "--host=rack", f"--ssh-config={sshd.config}"
        run = qualify(tmp_path, "test_sample.py", *words)
    met = [test for test in run.host("rack")["tests"] if "test_meets" in test["id"]]
    assert [test["outcome"] for test in met] == ["passed"] * DRIVES
