"""Builds from the real folders, since a zip archive does not keep the links to them."""

import shutil
import subprocess
from glob import glob
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

# These lie at the top of the source, and are imported and installed below tutti_qual.
LINKED = ("fixtures", "inventory", "kernel_module", "reports", "suites")
FOLDERS = {
    "tutti_native": "tutti_native",
    "tutti_qual": "tutti_qual",
    **{f"tutti_qual.{name}": name for name in LINKED},
}
BUILT = ["*.pyc", "*.so", "*.o", "*.ko", "*.mod", "*.mod.c", "*.order", "*.symvers"]


def packages() -> list[str]:
    found = set(FOLDERS)
    for package, folder in FOLDERS.items():
        links = LINKED if package == "tutti_qual" else ()
        skipped = [f"{name}{rest}" for name in (*links, "runs") for rest in ("", ".*")]
        below = find_namespace_packages(folder, exclude=[*skipped, "*__pycache__"])
        found.update(f"{package}.{name}" for name in below)
    return sorted(found)


def restore_links() -> None:
    """An editable install, mypy and import-linter reach the folders through them."""
    for name in LINKED:
        link = Path("tutti_qual", name)
        if not link.is_dir():
            link.unlink(missing_ok=True)
            link.symlink_to(f"../{name}")


def record_commit(file: Path) -> None:
    """Reports name the commit, and a package has no repository to ask."""
    if Path(".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        if commit := subprocess.run(describe, capture_output=True, text=True, timeout=60).stdout:
            file.unlink()  # an sdist's files are hard links to the source
            file.write_text(commit)


class BuildPy(build_py):
    def run(self) -> None:
        if self.editable_mode:
            restore_links()
            return
        # An earlier build's copy of a module that has since moved would be installed too.
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()
        record_commit(Path(self.build_lib, "tutti_qual/reports/COMMIT"))


class Sdist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        record_commit(Path(base_dir, "reports/COMMIT"))


setup(
    packages=packages(),
    package_dir=FOLDERS,
    package_data={"": ["*"]},
    exclude_package_data={"": BUILT, "tutti_qual": list(LINKED)},
    cffi_modules=[f"{path}:ffibuilder" for path in sorted(glob("tutti_native/*/_build.py"))],
    cmdclass={"build_py": BuildPy, "sdist": Sdist},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},  # one wheel for every Python
)
