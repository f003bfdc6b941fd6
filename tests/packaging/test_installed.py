"""The project as users get it: installed in a clean environment, away from the checkout."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pythons import installed_pythons
from tests.runs import write

CHECKOUT = Path(__file__).parents[2]
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST", "VIRTUAL"))}
HEAD = subprocess.getoutput(f"git -C {shlex.quote(str(CHECKOUT))} rev-parse HEAD")
PYTHONS = list(installed_pythons().values())


def call(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, env=CLEAN, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    """From a copy of the tracked files, since a build litters its source tree."""
    source = folder / "source"
    call("git", "clone", "--quiet", "--no-checkout", CHECKOUT, source, cwd=folder)  # for its commit
    for name in call("git", "ls-files", "-z", cwd=CHECKOUT).split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        if (CHECKOUT / name).is_symlink():
            (source / name).symlink_to((CHECKOUT / name).readlink())
        else:
            (source / name).write_bytes((CHECKOUT / name).read_bytes())
    call(sys.executable, "-m", "build", "--outdir", folder / "dist", source, cwd=folder)
    return next(folder.glob("dist/*.whl"))


@pytest.fixture(scope="module", params=["wheel on the oldest Python", "git on the newest"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    if request.param.startswith("wheel"):
        python, package = PYTHONS[0], wheel_from_sdist(folder)
    else:
        python, package = PYTHONS[-1], f"git+{CHECKOUT.as_uri()}"
    call(python, "-m", "venv", "env", cwd=folder)
    call(folder / "env/bin/pip", "install", "--quiet", package, cwd=folder)
    return folder / "env"


@pytest.mark.parametrize(
    "words",
    [("-m", "host or contract"), ("-m", "safe", "--vm", "--tgt", "00:04.0", "--no-html")],
    ids=["gate", "vm"],
)
def test_the_suites_pass_from_any_folder(installed, tmp_path, words):
    write(tmp_path, "pytest.ini", "[pytest]\naddopts = --no-such-option")
    call(installed / "bin/tutti-qual", "run", *words, cwd=tmp_path)
    (verdict,) = tmp_path.glob("reports/runs/*/verdict.json")
    (host,) = json.loads(verdict.read_text())["hosts"].values()
    assert host["verdict"] == "pass"
    assert host["invocations"][0]["tool"]["commit"].startswith(HEAD)
    assert {test["id"].split("/")[0] for test in host["tests"]} <= {"host", "contract", "safe"}


def test_only_tutti_names_are_installed(installed):
    (record,) = installed.glob("lib/*/site-packages/tutti_qual-*/RECORD")
    tops = {line.split("/")[0] for line in record.read_text().splitlines()} - {".."}
    assert all(top.startswith("tutti_") for top in tops), tops


def test_another_project_keeps_its_own_options(installed, tmp_path):
    write(tmp_path, "conftest.py", "def pytest_addoption(parser): parser.addoption('--host')")
    write(
        tmp_path, "test_it.py", "def test_it(pytestconfig): assert pytestconfig.option.host == 'x'"
    )
    assert "1 passed" in call(installed / "bin/pytest", "--host", "x", cwd=tmp_path)
    assert not (tmp_path / "reports").exists()
