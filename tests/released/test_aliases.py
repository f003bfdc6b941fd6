"""The hook that serves tutti_qual/aliases.py, on a made-up package."""

import subprocess
import sys
import textwrap

from tests.runs import write

ROWS = {
    "old": "new",
    "older": "old",
    "new.drive:Disk": "new.drive:Drive",
    "new.drive:Disk.spoil": "new.drive:Drive.mark_dirty",
    "new.drive:Disk.make": "new.drive:Drive.create",
    "new.drive:Disk.spoilt": "new.drive:Drive.dirty",
}
DRIVE = """
    class Drive:
        def __init__(self): self.dirty = False
        def mark_dirty(self): self.dirty = True
        @classmethod
        def create(cls): return cls()
"""
PROGRAM = """
    def test_old_program():
        import tutti_qual.older.drive
        from tutti_qual.new import drive
        from tutti_qual.old import SIZE
        from tutti_qual.old.drive import Disk

        assert tutti_qual.older.drive is drive and Disk is drive.Drive and SIZE == 4
        disk = Disk.make()
        disk.spoil()
        assert disk.spoilt
        disk.spoilt = False
        assert not disk.dirty and not hasattr(drive, "Other")
"""


def test_old_paths_names_and_attributes_work_in_a_test_that_pytest_rewrites(tmp_path):
    (tmp_path / "parts/new").mkdir(parents=True)
    write(tmp_path, "parts/new/__init__.py", "SIZE = 4")
    write(tmp_path, "parts/new/drive.py", DRIVE)
    write(tmp_path, "conftest.py", "import pytest; pytest.register_assert_rewrite('tutti_qual')")
    write(tmp_path, "test_program.py", PROGRAM)
    start = f"""
        import pytest, sys, tutti_qual
        tutti_qual.__path__.append("parts")
        tutti_qual.aliases.ALIASES.update({ROWS})
        sys.exit(pytest.main(["-q"]))
    """
    argv = [sys.executable, "-c", textwrap.dedent(start)]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
