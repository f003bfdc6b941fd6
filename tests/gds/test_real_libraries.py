"""NVIDIA's own cuFile over stand-ins for the driver library and nvidia-fs, and AMD's own HIP."""

import json
import sys

import pytest

from tests.accel.test_headers import wrong_values
from tests.gds import real
from tests.runs import qualify, write
from tutti_native.accel import VENDORS, calls
from tutti_native.accel.constants import evaluate, expressions
from tutti_native.accel.detect import child_environment
from tutti_native.gds.kinds import KINDS
from tutti_native.gds.proof import prove, prove_each, summary
from tutti_native.process import run
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.slow

# cuFile serves a stream with GPU kernels of its own, which nothing here can run.
RUNNABLE = [kind for kind in KINDS if kind.call != "stream"]
WITHOUT_STREAMS = """
    from tutti_native.gds import flavours
    from tutti_qual.host import gds

    del flavours.CUFILE.features["streams"]
    gds.KINDS = [kind for kind in gds.KINDS if kind.call != "stream"]
"""


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return real.build_runtime(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def use(runtime, monkeypatch):
    """For the processes that the test starts."""

    def use(release, nvidia_fs, **more):
        for name, value in (real.environment(runtime, release, nvidia_fs) | more).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.mark.parametrize("release", ["1.7", "1.15", "1.20"])
def test_the_suite_passes_and_every_path_is_direct(use, release, tmp_path, folder):
    use(release, True, PYTHONPATH=str(write(tmp_path, "no_streams.py", WITHOUT_STREAMS).parent))
    words = [
        "-pno_streams",
        "--timeout=120",
        "--accel=cuda",
        "--gpu=1",
        f"--gds-dir={folder}",
        "-k",
    ]
    files = [SUITES_DIR / f"gpu/gds/test_{each}.py" for each in ("path", "transfers", "queued")]
    # 1.15 now and then has the crash at exit that one test looks for.
    left_out = "67108864 or 262144 or stream" + " or left_open" * (release == "1.15")
    finished = qualify(tmp_path, *files, *words, f"not ({left_out})")
    assert finished.status == 0 and finished.host()["emulated"]
    assert list(finished.outcomes().values()).count("passed") > 50
    path = finished.host()["environment"]["gpu 1 gds path"]
    assert path.startswith(f"direct: cuFile {release} ") and "holds for 8 kinds" in path


@pytest.mark.parametrize(
    ("release", "evidence"),
    [
        ("1.14", "has no counters, and its log shows the POSIX path; with compatibility forbidden"),
        ("1.15", "counted p2p 0, nvfs 0, posix 1,"),
        ("1.20", "counted p2p 0, nvfs 0, posix 1,"),
    ],
)
def test_without_nvidia_fs_every_path_is_bounced(use, folder, release, evidence):
    use(release, False)
    proofs = prove_each(RUNNABLE, folder, "cuda", 1)
    assert summary(proofs).startswith(f"bounced: cuFile {release} {evidence}")
    assert "NVMe support: " in summary(proofs) and "holds for 8 kinds" in summary(proofs)
    assert all(each.runs["compatibility forbidden"].refused for each in proofs.values())


def test_a_release_that_would_crash_if_it_counted_is_judged_by_its_log(use, folder):
    use("1.15", False, CUFILE_SKIP_TOPOLOGY_DETECTION="true")
    assert str(prove(folder, "cuda")).startswith("bounced: cuFile 1.15 cannot count without")


RUNS = """
import os, sys
from pathlib import Path
from tutti_native.accel import Accelerator
from tutti_native.gds.counters import open_counting
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.kinds import Kind
from tutti_native.gds.library import GdsLibrary
from tutti_native.gds.proof import prove_each
from tutti_native.gds.queued import Batch, Transfer
from tutti_native.gds.witness import Witness

folder, batches = Path(sys.argv[1]), [Kind("batch", writes=True, registered=False)]
proofs = prove_each(batches, folder, "cuda", 1)
with Accelerator("cuda", 1) as accel, Scratch(folder) as scratch:
    with open_counting(GdsLibrary(CUFILE)) as driver:
        path, buffer = scratch.file(bytes(1 << 17)), accel.malloc(1 << 16, 1 << 16)
        file = driver.register_file(scratch.open(path, os.O_RDWR))
        own, other = Witness(driver, 1), Witness(driver, 0)
        file.read(buffer, 0)
        print(own.taken(), other.taken(), sep="\\n")
        witness = Witness(driver, 1, batches, proofs)
        for offset in (0, 1):
            with Batch(driver, 1) as batch:
                batch.submit([Transfer(file, buffer, offset, True)])
                batch.wait()
            print(witness.taken())
"""


@pytest.mark.parametrize("release", ["1.15", "1.20"])
def test_a_run_is_told_its_own_path(use, folder, release):
    use(release, True)
    done = run([sys.executable, "-c", RUNS, folder], env=child_environment(), timeout=600)
    verdicts = [line.partition(":")[0] for line in done.stdout.splitlines()]
    assert verdicts == ["direct", "unproven", "direct", "mixed"], done.stdout


HIP = VENDORS["hip"]
ASK_HIP = """
import json
from tutti_native.accel import VENDORS, Runtime, calls
from tutti_native.accel.runtime import text_of
hip = Runtime(VENDORS["hip"])
errors = {n: hip.constants[n] for n in hip.vendor.values if n.startswith("Error")}
print(json.dumps({
    "file": hip.file_of("Malloc").name,
    "symbols": {call: hip.symbol(call) for call in calls.REQUIRED},
    "arch_name": hip.constants["properties.arch_name"],
    "errors": {n: text_of(hip.function("GetErrorName")(code)) for n, code in errors.items()},
}))
"""


def test_a_real_hip_runtime_is_read_by_its_own_layout_and_not_the_headers():
    settings = {**child_environment(), "ROCM_PATH": str(real.hip_runtime())}
    found = json.loads(run([sys.executable, "-c", ASK_HIP], env=settings, timeout=120).stdout)
    assert found["file"].startswith("libamdhip64.so.6.3")
    assert found["symbols"] == {x: calls.symbols(HIP, x)[0] for x in calls.REQUIRED}
    assert found["arch_name"] == 1160
    assert found["errors"] == {name: f"hip{name}" for name in found["errors"]}


def test_the_installed_headers_have_the_numbers_of_their_own_release():
    major = evaluate(HIP, ["HIP_VERSION_MAJOR"])["HIP_VERSION_MAJOR"]
    values, spelt = (
        HIP.abi_values["hipGetDeviceProperties" + "R0600" * (major > 5)],
        expressions(HIP),
    )
    assert wrong_values(HIP, {spelt[name]: value for name, value in values.items()}) == {}


@pytest.mark.parametrize(("release", "path"), [("1.15", "bounced"), ("1.20", "direct")])
def test_the_load_generator_moves_verified_data_in_batches(use, release, path, tmp_path, folder):
    use(release, path == "direct")
    script = WITHOUT_STREAMS + "    from tutti_qual.cli import main\n    raise SystemExit(main())\n"
    words = ["load", folder, "--accel=cuda", "--file-size=16M", "--seconds=0", "--threads=2"]
    words += ["--size=4K", "--size=512K", "--depth=4", "--write-percent=50", "--accept-compat"]
    ended = run([sys.executable, write(tmp_path, "load.py", script), *words, "--json"], timeout=300)
    rows = json.loads(ended.stdout)
    assert [row["path"] for row in rows] == [path] * 2
    assert [row["reads"]["bytes"] + row["writes"]["bytes"] for row in rows] == [16 << 20] * 2


@pytest.mark.parametrize(("nvidia_fs", "verdict"), [(True, "direct"), (False, "bounced")])
def test_the_matrix_says_which_path_its_pairs_took(use, tmp_path, folder, nvidia_fs, verdict):
    use("1.20", nvidia_fs, PYTHONPATH=str(write(tmp_path, "no_streams.py", WITHOUT_STREAMS).parent))
    words = ["-pno_streams", "--accel=cuda", "--gpu=0", "--gpu=1", f"--gds-dir={folder}"]
    finished = qualify(tmp_path, SUITES_DIR / "gpu/test_matrix.py", *words)
    assert finished.status == 0
    assert f"GDS: the path of every pair was {verdict}: cuFile 1.20" in finished.output
