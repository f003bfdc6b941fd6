"""The working tree in each form that users get it in, each installed in a clean environment."""

import os
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement

from tests.pythons import installed_pythons

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CHECKOUT = Path(__file__).parents[2]
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "PYTEST", "VIRTUAL", "GIT_"))
}


def call(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, env=CLEAN, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lowest_versions():
    """Pins for all that building and running need. Each must declare a lower bound."""
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    for text in (*declared["build-system"]["requires"], *declared["project"]["dependencies"]):
        wanted = Requirement(text)
        bounds = [each.version for each in wanted.specifier if each.operator in (">=", "==", "~=")]
        assert bounds, f"pyproject.toml gives no lowest version of {wanted.name}"
        yield f"{wanted.name}=={bounds[0]}" + (f"; {wanted.marker}" if wanted.marker else "")


class Forms:
    """Works from a repository of its own, which holds uncommitted work too."""

    def __init__(self, folder):
        self.folder, self.pythons = folder, list(installed_pythons().values())
        call("git", "init", "--quiet", "--bare", "project.git", cwd=folder)
        self.git("add", "--all")
        self.git("-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "Snapshot")
        self.commit = self.git("rev-parse", "HEAD").strip()
        self.installed = cache(self._install)

    def git(self, *words):
        where = [f"--git-dir={self.folder / 'project.git'}", f"--work-tree={CHECKOUT}"]
        return call("git", *where, "-c", "commit.gpgsign=false", *words, cwd=CHECKOUT)

    def _built(self, kind, source):
        call(sys.executable, "-m", "build", f"--{kind}", cwd=source)
        return next(source.glob("dist/*"))

    def _cloned(self):
        call("git", "clone", "--quiet", "project.git", "clone", cwd=self.folder)
        return self.folder / "clone"

    def _unzipped(self, name):
        self.git("archive", "--format=zip", f"--output={self.folder / 'source.zip'}", "HEAD")
        with zipfile.ZipFile(self.folder / "source.zip") as archive:
            archive.extractall(self.folder / name)
        assert not (self.folder / name / "tutti_qual/suites").is_dir()
        return self.folder / name

    def _install(self, form):
        env = self.folder / form
        python = {"sdist": self.pythons[0], "wheel": self.pythons[0], "git": self.pythons[-1]}
        call(python.get(form, sys.executable), "-m", "venv", env, cwd=self.folder)
        pip = [env / "bin/pip", "install", "--quiet"]
        if form == "sdist":
            call(*pip, *lowest_versions(), cwd=env)
            words = ["--no-index", "--no-build-isolation", self._built("sdist", self._cloned())]
        elif form == "wheel":
            words = [self._built("wheel", self._unzipped("unzipped"))]
        elif form == "git":
            words = [f"git+{(self.folder / 'project.git').as_uri()}"]
        else:
            words = ["--editable", self._unzipped("edited")]
        call(*pip, *words, cwd=env)
        return env
