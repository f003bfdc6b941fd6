"""The path verdict, from stand-in libraries that tell the truth and ones that do not."""

import json
import os

import pytest

from tutti_native.gds import log, settings
from tutti_native.gds.counters import Counters, nvidia_fs_mib
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.kinds import KINDS
from tutti_native.gds.probe import Observation, Subject, observe
from tutti_native.gds.proof import (
    AS_SET,
    FORCED,
    STRICT,
    Verdict,
    judge,
    prove,
    prove_each,
    summary,
)


@pytest.mark.parametrize(
    ("library", "given", "start"),
    [
        ("cuda", {"path": "direct"}, "direct: cuFile 1.15 counted p2p 0, nvfs 1, posix 0"),
        ("cuda", {}, "bounced: cuFile 1.15 counted p2p 0, nvfs 0, posix 1"),
        ("cuda", {"path": "direct", "fault": "deaf"}, "unproven: cuFile 1.15 counted"),
        ("cuda", {"path": "direct", "fault": "blind"}, "direct: cuFile 1.15 counted no plain call"),
        ("cuda", {"version": "1.21"}, "bounced: the layout of the statistics of cuFile 1.21 is un"),
        (
            "cuda",
            {"version": "1.20", "path": "direct"},
            "direct: cuFile 1.20 counted p2p 0, nvfs 1",
        ),
        ("cuda", {"path": "direct", "fault": "short"}, "unproven: no read succeeded"),
        ("cuda", {"fault": "no-pinning"}, "unproven: no read succeeded: cuFileBufRegister"),
        ("hip", {"version": "0.2", "path": "direct"}, "direct: hipFile 0.2.1 read it with"),
        ("hip", {"version": "0.2"}, "bounced: with compatibility forbidden, hipFileRead"),
        ("hip", {"version": "0.2", "path": "direct", "fault": "deaf"}, "unproven: the control"),
        ("musa", {"path": "direct"}, "unproven: muFile has no counters"),
    ],
)
def test_verdicts(install, tmp_path, library, given, start):
    install(library, **given)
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
        (Counters(nvfs=8, routed=8), "", Verdict.UNPROVEN),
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


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, Verdict.DIRECT),
        ({AS_SET: {"nvidia_fs_mib": 8}}, Verdict.DIRECT),
        ({AS_SET: {"nvidia_fs_mib": 0}}, Verdict.UNPROVEN),
        ({AS_SET: {"logged_bounce": True}}, Verdict.BOUNCED),
        ({FORCED: {"logged_bounce": False}}, Verdict.UNPROVEN),
        ({STRICT: {"may_bounce": True}}, Verdict.UNPROVEN),
        ({STRICT: {"error": "no", "refused": True}}, Verdict.UNPROVEN),
        (
            {STRICT: {"error": "no", "refused": True}, FORCED: {"logged_bounce": False}},
            Verdict.BOUNCED,
        ),
        ({STRICT: {"error": "it crashed"}}, Verdict.UNPROVEN),
    ],
)
def test_without_counters_direct_needs_every_other_witness(changes, verdict):
    sound = {AS_SET: {}, FORCED: {"logged_bounce": True}, STRICT: {"may_bounce": False}}
    runs = {x: Observation(**{"error": "", **sound[x], **changes.get(x, {})}) for x in sound}
    assert judge(CUFILE, runs)[0] is verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "given", "word"),
    [
        ("cuda", {"bounce": "writes"}, "write"),
        ("cuda", {"bounce": "batches"}, "batch"),
        ("cuda", {"bounce": "batches", "version": "1.20", "fault": "mute"}, "batch"),
        ("cuda", {"bounce": "streams", "version": "1.21"}, "stream"),
        ("hip", {"bounce": "unregistered"}, "unregistered"),
        ("hip", {"version": "0.4"}, "stream"),
    ],
)
def test_a_library_that_bounces_one_kind_is_caught(install, tmp_path, library, given, word):
    install(library, path="direct", **given)
    proofs = prove_each(KINDS, tmp_path, "host", library=library)
    assert {kind: proof.verdict.value for kind, proof in proofs.items()} == {
        kind: "bounced" if word in str(kind) else "direct" for kind in proofs
    }
    assert summary(proofs).startswith("bounced") and len(proofs) >= 8


def test_the_log_gives_its_own_reasons_but_not_those_of_opening():
    lines = ["ERROR  0:140 unable to load", "DEBUG  cufio:204 cuFileHandleRegister invoked"]
    lines += ["ERROR  cufio-fs:68 no mount options "] * 2
    assert log.complaints("".join(f" [pid=1] {x}\n" for x in lines)) == ["no mount options"]


def test_the_hosts_other_settings_stay_when_one_is_changed(tmp_path, monkeypatch):
    own = tmp_path / "own.json"
    own.write_text('{"properties": {"use_pci_p2pdma": true}, // why\n "logging": {"dir": "//x"}}')
    monkeypatch.setenv(settings.VARIABLE, str(own))
    settings.changed(tmp_path / "new.json", allow_compat_mode=False)
    assert json.loads((tmp_path / "new.json").read_text()) == {
        "properties": {"use_pci_p2pdma": True, "allow_compat_mode": False},
        "logging": {"dir": "//x"},
    }


@pytest.mark.parametrize(
    ("text", "mib"),
    [
        ("Reads\t\t: n=9 ok=9 err=0 readMiB=70 io_state_err=0\nWrites\t: n=1 writeMiB=2 x=0\n", 72),
        ("Reads\t\t: err=0 io_state_err=0\nOps\t\t: Read=0 Write=0\n", None),
    ],
)
def test_nvidia_fs_counts_only_when_asked_to(tmp_path, text, mib):
    (tmp_path / "stats").write_text(text)
    assert nvidia_fs_mib(tmp_path / "stats") == mib


def test_a_crash_at_exit_does_not_lose_the_counts(install, tmp_path):
    install("cuda", fault="crash-at-exit")
    (tmp_path / "data").write_bytes(bytes(4096))
    seen = observe(Subject(str(tmp_path / "data"), "host", library="cuda"))
    assert (seen.error, seen.counts, seen.ending) == ("", Counters(posix=1), "Aborted")


def test_a_probe_that_overruns_is_no_success(tmp_path):
    seen = observe(Subject(str(tmp_path), "host"), timeout=0.001)
    assert seen.error and "hang" in seen.ending
