import shutil
import subprocess
from glob import glob
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

COMMIT = "tutti_qual/reports/COMMIT"


def record_commit(tree: str) -> None:
    """Reports name the commit, and a package has no repository to ask."""
    if Path(".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(describe, capture_output=True, text=True, timeout=60).stdout
    else:
        commit = Path(COMMIT).read_text() if Path(COMMIT).exists() else ""
    if commit and Path(tree, COMMIT).parent.is_dir():
        Path(tree, COMMIT).write_text(commit)


class BuildPy(build_py):
    def run(self) -> None:
        super().run()
        record_commit(self.build_lib)


class Sdist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        record_commit(base_dir)


setup(
    cffi_modules=[f"{path}:ffibuilder" for path in sorted(glob("tutti_native/*/_build.py"))],
    cmdclass={"build_py": BuildPy, "sdist": Sdist},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},  # one wheel for every Python
)
