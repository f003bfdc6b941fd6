"""The project as users get it: installed in a clean environment, away from the checkout.

The wheel is built from a source zip, in which the links are plain files. The sdist is built and
run at the lowest declared versions. Both get the oldest Python, and the git URL gets the newest.
"""

import csv
import json
from email import message_from_string

import pytest

from tests.packaging.forms import CHECKOUT, Forms, call
from tests.runs import write

FORMS = ("wheel", "sdist", "git")
LINKED = ("fixtures", "inventory", "kernel_module", "reports", "suites")


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    return Forms(tmp_path_factory.mktemp("forms"))


def metadata_of(env):
    (folder,) = env.glob("lib/*/site-packages/tutti_qual-*")
    return folder


def passing_run(forms, form, folder, *words):
    write(folder, "pytest.ini", "[pytest]\naddopts = --no-such-option")
    output = call(forms.installed(form) / "bin/tutti-qual", "run", *words, cwd=folder)
    assert "PytestAssertRewriteWarning" not in output
    (verdict,) = folder.glob("reports/runs/*/verdict.json")
    (host,) = json.loads(verdict.read_text())["hosts"].values()
    assert host["verdict"] == "pass"
    assert host["invocations"][0]["tool"]["commit"] == forms.commit
    return {test["id"].split("/")[0] for test in host["tests"] if test["outcome"] == "passed"}


@pytest.mark.parametrize("form", FORMS)
def test_every_source_file_is_installed_and_only_under_tutti_names(forms, form):
    tracked = forms.git("ls-files", "-z", "tutti_native", "tutti_qual", *LINKED).split("\0")[:-1]
    wanted = {name if name.startswith("tutti_") else f"tutti_qual/{name}" for name in tracked}
    wanted -= {f"tutti_qual/{name}" for name in LINKED}
    metadata = metadata_of(forms.installed(form))
    names = {row[0] for row in csv.reader((metadata / "RECORD").read_text().splitlines())}
    names = {x for x in names if not x.startswith(("..", metadata.name)) and not x.endswith(".pyc")}
    compiled = {name for name in names if name.endswith(".abi3.so")}
    assert names - compiled == wanted
    assert len(compiled) == sum(name.endswith("/_build.py") for name in wanted)


@pytest.mark.parametrize("form", FORMS)
def test_the_licences_are_installed(forms, form):
    folder = metadata_of(forms.installed(form))
    metadata = message_from_string((folder / "METADATA").read_text())
    assert metadata["License-Expression"].startswith("Apache-2.0 AND GPL-2.0-only")
    for name in ("LICENSE", "kernel_module/LICENSE"):
        assert (folder / "licenses" / name).read_text() == (CHECKOUT / name).read_text()


@pytest.mark.parametrize("form", FORMS)
def test_the_gate_passes_from_any_folder(forms, form, tmp_path):
    assert passing_run(forms, form, tmp_path, "-m", "host or contract") == {"host", "contract"}


def test_a_guest_is_qualified_from_any_folder(forms, tmp_path):
    words = ("-m", "safe", "--vm", "--tgt", "00:04.0", "--no-html")
    assert "safe" in passing_run(forms, "sdist", tmp_path, *words)


def test_an_unpacked_zip_can_be_worked_on(forms):
    pytest = forms.installed("editable") / "bin/pytest"
    assert " passed" in call(pytest, "-m", "contract", cwd=forms.folder / "edited")


def test_another_project_keeps_its_own_options(forms, tmp_path):
    write(tmp_path, "conftest.py", "def pytest_addoption(parser): parser.addoption('--host')")
    write(
        tmp_path, "test_it.py", "def test_it(pytestconfig): assert pytestconfig.option.host == 'x'"
    )
    assert "1 passed" in call(forms.installed("wheel") / "bin/pytest", "--host", "x", cwd=tmp_path)
    assert not (tmp_path / "reports").exists()
