"""The path of a measured run."""

from contextlib import ExitStack, suppress

import pytest

from tutti_native.accel import Accelerator
from tutti_native.gds import witness
from tutti_native.gds.counters import Counters, open_counting
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.kinds import Kind, Verdict
from tutti_native.gds.library import GdsLibrary
from tutti_native.gds.probe import Observation
from tutti_native.gds.proof import AS_SET, Proof
from tutti_native.gds.results import GdsError
from tutti_native.gds.witness import Taken, Witness, combined

READ, BATCH = Kind(), Kind("batch")


def probed(verdict, counts=None):
    return Proof(Verdict(verdict), "it was", {AS_SET: Observation(error="", counts=counts)})


@pytest.fixture
def watch(install, tmp_path):
    """Reads at each offset, of which an odd one bounces."""

    def watch(offsets, kinds=(READ,), proofs=None, gpu=0, **settings):
        install("cuda", path="direct", **settings)
        with ExitStack() as stack:
            accel = stack.enter_context(Accelerator())
            scratch = stack.enter_context(Scratch(tmp_path))
            driver = stack.enter_context(open_counting(GdsLibrary(CUFILE)))
            file = driver.register_file(scratch.open(scratch.file(bytes(8192))))
            buffer = accel.malloc(4096, 4096)
            with suppress(GdsError):
                file.read(buffer, 1)  # which is no part of the run
            watching = Witness(driver, gpu, kinds, proofs)
            for offset in offsets:
                file.read(buffer, offset)
            return watching.taken(64 << 20)

    return watch


@pytest.mark.parametrize(
    ("offsets", "gpu", "verdict"),
    [
        ([0, 0], 0, "direct"),
        ([1], 0, "bounced"),
        ([0, 1], 0, "mixed"),
        ([], 0, "unproven"),
        ([0], 1, "unproven"),
        ([0], 16, "unproven"),
    ],
)
def test_the_counters_of_that_gpu_and_run_decide(watch, offsets, gpu, verdict):
    assert watch(offsets, gpu=gpu).verdict.value == verdict


def test_counters_that_failed_their_control_prove_nothing(watch):
    proofs = {READ: probed("unproven", Counters(nvfs=1))}
    assert watch([0], proofs=proofs).verdict is Verdict.UNPROVEN


@pytest.mark.parametrize(
    ("proofs", "verdict"),
    [
        ({}, "unproven"),
        ({BATCH: probed("bounced")}, "mixed"),
        ({BATCH: probed("direct")}, "unproven"),
    ],
)
def test_counted_reads_do_not_speak_for_batches(watch, proofs, verdict):
    assert watch([0], (READ, BATCH), proofs).verdict.value == verdict


@pytest.mark.parametrize(
    ("probe", "mibs", "verdict"),
    [
        ("bounced", (0, 64), "bounced"),
        ("direct", (None, None), "unproven"),
        ("direct", (100, 163), "direct"),
        ("direct", (100, 132), "unproven"),
    ],
)
def test_without_counters_a_probe_needs_a_second_witness(watch, monkeypatch, probe, mibs, verdict):
    monkeypatch.setattr(witness, "nvidia_fs_mib", iter(mibs).__next__)
    taken = watch([0], proofs={READ: probed(probe)}, version="1.21")
    assert taken.verdict.value == verdict and "probe" in taken.reason


@pytest.mark.parametrize(("kib", "verdict"), [(0, "direct"), (64, "unproven")])
def test_a_forbidden_fallback_is_such_a_witness(watch, tmp_path, monkeypatch, kib, verdict):
    settings = '{"properties": {"allow_compat_mode": false}, "fs": {"posix_gds_min_kb": KIB}}'
    (tmp_path / "cufile.json").write_text(settings.replace("KIB", str(kib)))
    monkeypatch.setenv("CUFILE_ENV_PATH_JSON", str(tmp_path / "cufile.json"))
    taken = watch([0], proofs={READ: probed("direct")}, version="1.21")
    assert taken.verdict.value == verdict


@pytest.mark.parametrize(
    ("verdicts", "whole"),
    [
        ("direct direct", "direct"),
        ("direct bounced", "mixed"),
        ("direct unproven", "unproven"),
        ("mixed unproven", "mixed"),
        ("", "unproven"),
    ],
)
def test_runs_together(verdicts, whole):
    assert combined(Taken(Verdict(x), x) for x in verdicts.split()).verdict.value == whole
