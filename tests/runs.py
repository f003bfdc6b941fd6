"""Starts real runs on small sample suites, and reads what they leave."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tutti_qual.paths import PACKAGES_DIR

RUN = (sys.executable, "-m", "tutti_qual", "run")


@dataclass
class Finished:
    status: int
    output: str
    folder: Path

    @property
    def verdict(self):
        return json.loads((self.folder / "verdict.json").read_text())

    def host(self, name="localhost"):
        return self.verdict["hosts"][name]

    def tests(self, host="localhost", target=None):
        """Each test's record by its function's name."""
        chosen = [t for t in self.host(host)["tests"] if target in (None, t["target"])]
        return {test["id"].rpartition("::")[2]: test for test in chosen}

    def outcomes(self, host="localhost", target=None):
        return {name: test["outcome"] for name, test in self.tests(host, target).items()}

    def allure_text(self, host="localhost"):
        files = sorted((self.folder / host / "allure-results").glob("*.*"))
        return "\n".join(file.read_text(errors="replace") for file in files)


def write(folder, name, text):
    (folder / name).write_text(textwrap.dedent(text))
    return folder / name


def start(folder, *words, env=None, html=False):
    words = words if html else (*words, "--no-html")
    return subprocess.Popen(
        [*RUN, f"--report-dir={folder / 'run'}", *map(str, words)],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(child, folder, timeout=1500):
    try:
        output, _ = child.communicate(timeout=timeout)
    finally:
        child.kill()
    print(output)
    return Finished(child.returncode, output, folder / "run")


def resume(folder, *words, program=RUN):
    """With nothing but `words` added, and from another folder than the run's own."""
    child = subprocess.Popen(
        [*program, "--resume", folder / "run", *map(str, words)],
        cwd=PACKAGES_DIR,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return finish(child, folder)


def qualify(folder, *words, **how):
    return finish(start(folder, *words, **how), folder)
