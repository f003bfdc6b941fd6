"""Follows the manual: each `console` block is run, and must print the lines that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.port.tree import STORE, Tree
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel

DOCS = PACKAGES_DIR / "docs"
BLOCK = re.compile(r"(?:as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

pytestmark = pytest.mark.timeout(1800)


def plain(text):
    """Counts, times and line numbers change from run to run, and so does spacing."""
    return " ".join(re.sub(r"\d+", "0", text).split())


def follow(page, folder):
    ran = 0
    for name, language, text in BLOCK.findall((DOCS / page).read_text()):
        if name:
            (folder / name).write_text(text)
        for step in re.split(r"(?m)^\$ ", text)[1:] if language == "console" else ():
            command, *shown = step.replace("\\\n", "").splitlines()
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=folder,
                env=ENVIRONMENT,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=1500,
            )
            print(f"$ {command}\n{done.stdout}")
            parts = [plain(part) for line in shown for part in line.split("...")]
            assert [part for part in parts if part not in plain(done.stdout)] == []
            assert (done.returncode != 0) == bool(re.search("verdict: (fail|incomplete)", step))
            ran += 1
    return ran


def test_accepting_a_server(tmp_path):
    assert follow("guides/accept.md", tmp_path)


def test_checking_a_delivery(tmp_path):
    """tests/lab/test_delivery.py runs the commands that need hosts."""
    assert follow("guides/delivery.md", tmp_path)
    assert len((tmp_path / "lab.yaml").read_text().splitlines()) <= 15


def test_qualifying_a_build(tmp_path):
    """Our module stands in for Tutti's. tests/faults/test_profiles.py does the whole run."""
    (tmp_path / "module").symlink_to(build_module(find_kernel("5.10").headers))
    assert follow("guides/tutti.md", tmp_path)


def test_checking_a_port(tmp_path):
    """A small tree stands in for Tutti's, and has the gap that the guide shows."""
    tree = Tree.make(tmp_path / "Tutti")
    pin = "int pin(void **pages) { return cudaHostAlloc(pages, 4096, 0); }"
    tree.add(STORE, f"#ifndef TUTTI_USE_HOST\n{pin}\n#endif")
    assert follow("guides/port.md", tmp_path)


def test_adding_a_test(tmp_path):
    assert follow("extending.md", tmp_path)


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in (PACKAGES_DIR / "README.md", *DOCS.rglob("*.md")):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
