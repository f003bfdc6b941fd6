"""The `host` submission tests under ThreadSanitizer: kernels, HOST runtime and controller."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tutti_native.process import run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
PARTS = (
    "tutti_native",
    "tutti_qual",
    "fixtures",
    "inventory",
    "reports",
    "suites",
    "kernel_module",
)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy of the project whose threaded C is built with the sanitizer."""
    tree = tmp_path_factory.mktemp("tsan")
    for part in PARTS:
        shutil.copytree(
            ROOT / part, tree / part, symlinks=True, ignore=shutil.ignore_patterns("runs")
        )
    shutil.copy(ROOT / "conftest.py", tree)
    shutil.copy(Path(__file__).with_name("under_tsan.py"), tree)
    flags = {"CFLAGS": "-g -O1 -fsanitize=thread", "LDFLAGS": "-fsanitize=thread"}
    for package, name in (("accel", "accel"), ("softctrl", "softctrl"), ("submit", "wire")):
        folder = tree / "tutti_native" / package
        script = (
            f"import runpy; runpy.run_path('{folder}/_build.py')['ffibuilder'].compile('built')"
        )
        run([sys.executable, "-c", script], cwd=tree, env=flags, timeout=300)
        (sanitized,), (plain,) = tree.glob(f"built/**/_{name}.*.so"), folder.glob("*.so")
        sanitized.replace(plain)
    return tree


def run_sanitized(tree, *arguments):
    runtime = run(["gcc", "-print-file-name=libtsan.so"], timeout=30).stdout.strip()
    # This sanitizer release cannot place its shadow memory under wide address randomisation.
    command = ["setarch", "-R", "env", f"LD_PRELOAD={runtime}", sys.executable]
    command += ["-m", "pytest", "-q", "-p", "under_tsan", "suites/host/test_submission.py"]
    reports = Path(tempfile.mkdtemp(dir=tree))
    options = f"halt_on_error=1 log_path={reports / 'report'}"
    environment = {"PYTHONPATH": str(tree), "TSAN_OPTIONS": options}
    result = run([*command, *arguments], cwd=tree, env=environment, timeout=280, check=False)
    return result, "".join(each.read_text() for each in reports.iterdir())


def test_host_setting_is_clean(tree):
    result, races = run_sanitized(tree)
    assert "ThreadSanitizer" not in races
    assert result.returncode == 0, result.stdout


SEEDED = {
    "barrier before the doorbell": (
        "note_gap(window);\n        TUTTI_SYNC_THREADS;",
        "note_gap(window);",
    ),
    "ordered doorbell write": (
        "tutti::write_register(at<uint32_t>(queue_.sq_doorbell), sq_tail_);",
        "*at<volatile uint32_t>(queue_.sq_doorbell) = sq_tail_;",
    ),
}


@pytest.mark.parametrize("missing", SEEDED)
def test_seeded_race_is_reported(tree, missing):
    source = tree / "tutti_native/submit/driver.cuh"
    sound = source.read_text()
    assert SEEDED[missing][0] in sound
    source.write_text(sound.replace(*SEEDED[missing]))
    try:
        # Under some schedules the broken kernel fails before the sanitizer has seen the race.
        tries = (run_sanitized(tree, "-k", "rings_wrap")[1] for _ in range(5))
        races = next(filter(None, tries), "")
    finally:
        source.write_text(sound)
    assert "ThreadSanitizer: data race" in races
    assert "driver.cuh" in races
