"""The path verdict, from stand-in libraries that tell the truth and ones that do not."""

import os

import pytest

from tutti_native.gds.counters import Counters
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.probe import Observation, Subject, observe
from tutti_native.gds.proof import AS_SET, FORCED, STRICT, Verdict, judge, prove


@pytest.mark.parametrize(
    ("library", "settings", "start"),
    [
        ("cuda", {"path": "direct"}, "direct: cuFile 1.15 counted p2p 0, nvfs 1, posix 0"),
        ("cuda", {}, "bounced: cuFile 1.15 counted p2p 0, nvfs 0, posix 1"),
        ("cuda", {"path": "direct", "fault": "deaf"}, "unproven: cuFile 1.15 counted"),
        ("cuda", {"path": "direct", "fault": "blind"}, "unproven: cuFile 1.15 counted"),
        ("cuda", {"path": "direct", "fault": "short"}, "unproven: no read succeeded"),
        ("cuda", {"fault": "no-pinning"}, "unproven: no read succeeded: cuFileBufRegister"),
        ("hip", {"version": "0.2", "path": "direct"}, "direct: hipFile 0.2.1 read it with"),
        ("hip", {"version": "0.2"}, "bounced: with compatibility forbidden, hipFileRead"),
        ("hip", {"version": "0.2", "path": "direct", "fault": "deaf"}, "unproven: the control"),
        ("musa", {"path": "direct"}, "unproven: muFile has no counters"),
    ],
)
def test_verdicts(install, tmp_path, library, settings, start):
    install(library, **settings)
    assert str(prove(tmp_path, "host", library=library)).startswith(start)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("path", "skew", "forced", "name"),
    [
        ("direct", 1, "", "alignment"),
        ("direct", 0, "true", "configuration"),
        ("", 0, "", "NVMe support"),
    ],
)
def test_a_bounce_names_its_reason(install, tmp_path, monkeypatch, path, skew, forced, name):
    install("cuda", path=path)
    monkeypatch.setenv("CUFILE_FORCE_COMPAT_MODE", forced)
    proof = prove(tmp_path, "host", library="cuda", skew=skew)
    assert proof.verdict is Verdict.BOUNCED
    assert name in [each.name for each in proof.missing]


@pytest.mark.parametrize(
    ("counts", "strict_error", "verdict"),
    [
        (Counters(p2p=8), "", Verdict.DIRECT),
        (Counters(p2p=7, posix=1), "", Verdict.BOUNCED),
        (Counters(), "", Verdict.UNPROVEN),
        (Counters(nvfs=8), "it failed", Verdict.UNPROVEN),
    ],
)
def test_direct_needs_every_piece_of_evidence(counts, strict_error, verdict):
    runs = {
        AS_SET: Observation(error="", counts=counts),
        FORCED: Observation(error="", counts=Counters(posix=8)),
        STRICT: Observation(error=strict_error),
    }
    assert judge(CUFILE, runs)[0] is verdict


def test_a_crash_at_exit_does_not_lose_the_counts(install, tmp_path):
    install("cuda", fault="crash-at-exit")
    (tmp_path / "data").write_bytes(bytes(4096))
    seen = observe(Subject(str(tmp_path / "data"), "host", library="cuda"))
    assert (seen.error, seen.counts, seen.ending) == ("", Counters(posix=1), "Aborted")


def test_a_probe_that_overruns_is_no_success(tmp_path):
    seen = observe(Subject(str(tmp_path), "host"), timeout=0.001)
    assert seen.error and "hang" in seen.ending
