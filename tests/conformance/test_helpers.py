"""What the conformance tests stand on, where it can be tried without a module."""

import ast
import os
import threading

import pytest

from tutti_native import standin
from tutti_native.errors import DeadlineError, QualError
from tutti_native.process import run
from tutti_native.snvme import abi, raw
from tutti_qual.fixtures import peer
from tutti_qual.paths import SUITES_DIR
from tutti_qual.suites.safe.conformance import actors, ask, expect
from tutti_qual.toolchain.module_build import SOURCES

IDLE = standin.Counters(allocations=1, pins=2, dma_mappings=2, take_backs=0, misuse=1, bar_size=0)


def test_standin_binding_agrees_with_the_header(tmp_path):
    facts = [
        f"STANDIN_{x} == {getattr(standin, x)}" for x in ("ALLOC", "REVOKE", "FREE", "COUNTERS")
    ]
    for struct, fields in {
        "alloc": ("size", "offset", "physical"),
        "counters": IDLE._fields,
    }.items():
        facts += [
            f"offsetof(struct standin_{struct}, {x}) == {8 * i}" for i, x in enumerate(fields)
        ]
    source = tmp_path / "facts.c"
    checks = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    source.write_text(f'#include <stddef.h>\n#include "standin_uapi.h"\n{checks}')
    done = run(["cc", "-fsyntax-only", "-I", SOURCES / "standin", source], timeout=120, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("counter", ["pins", "dma_mappings", "misuse"])
def test_peer_verdict_fails_on_what_the_test_added(counter):
    peer.judge(IDLE, IDLE._replace(take_backs=5))
    with pytest.raises(peer.PeerMemoryError, match="counted 1 "):
        peer.judge(IDLE, IDLE._replace(**{counter: getattr(IDLE, counter) + 1}))


@pytest.mark.parametrize(("answer", "refused"), [("EINVAL", True), ("0", False), ("+0x10", False)])
def test_a_positive_return_is_not_a_refusal(answer, refused):
    assert ask.refused(answer) == refused


@pytest.mark.parametrize(
    ("check", "said"),
    [
        (lambda: expect.accepted(ask.Answer.to("MAP", "EIO")), "MAP: expected success, saw EIO"),
        (lambda: expect.refused("0", "BIND"), "BIND: expected a refusal, saw success"),
        (lambda: expect.refused("EIO", "ADD", "ENODEV"), "ADD: expected ENODEV, saw EIO"),
        (lambda: expect.denied("EINVAL", "BIND"), "expected EACCES or EPERM, saw EINVAL"),
        (lambda: expect.either("+0x10", "CREATE"), "saw the positive return value 0x10"),
        (lambda: expect.all_refused({"a": "EIO", "b": "0"}, "ADD"), "saw success for b$"),
        (lambda: expect.not_mapped("0", "a close"), "UNMAP after a close.*saw success"),
        (lambda: expect.equal("dstrd", 1, 0), "dstrd: expected 0, saw 1"),
    ],
)
def test_each_check_fails_and_says_what_was_done_expected_and_seen(check, said):
    with pytest.raises(AssertionError, match=said):
        check()


def test_no_test_of_a_drive_or_module_has_a_bare_assert():
    files = [x for name in ("safe", "destructive") for x in (SUITES_DIR / name).rglob("*.py")]
    bare = [
        f"{file}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Assert) and node.msg is None
    ]
    assert files and not bare


def test_unwritable_copy_can_be_read_and_not_written():
    reading, writing = os.pipe()
    with ask.unwritable(abi.u64(7)) as address, open(reading, "rb"), open(writing, "wb"):
        fionread = 0x541B  # writes an int
        assert str(raw.ioctl(reading, fionread, address)) == "EFAULT"
        fionbio = 0x5421  # reads one
        assert raw.ioctl(reading, fionbio, address).ok
        assert not os.get_blocking(reading)


def test_child_reports_in_order_and_is_gone_afterwards():
    with actors.Child(lambda report: [report(word) for word in ("one", "two")]) as child:
        pid = child.pid
        assert [child.said(), child.said()] == ["one", "two"]
    assert not os.path.exists(f"/proc/{pid}")


def test_failure_or_death_of_a_child_is_never_an_answer():
    with pytest.raises(QualError, match="ZeroDivisionError"):
        actors.in_child(lambda: str(1 // 0))
    with pytest.raises(QualError, match="died before it reported"):
        actors.in_child(lambda: os._exit(0))


def test_threads_pass_on_results_errors_and_hangs(monkeypatch):
    assert actors.together(lambda: 1, lambda: 2) == [1, 2]
    with pytest.raises(ZeroDivisionError):
        actors.together(lambda: 1, lambda: 1 // 0)
    monkeypatch.setattr(actors, "PATIENCE", 0.2)
    release = threading.Event()
    with pytest.raises(DeadlineError):
        actors.in_thread(lambda: release.wait(60))
    release.set()
