"""Many workers at one lock, and at the nodes of a module that has room for eight."""

import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tutti_native import waiting
from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.drive import locks, module, node
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.locks import QUEUED, Lock


@pytest.fixture
def clock(monkeypatch):
    """A stand-in. Each sleep lasts a second, and then calls `meanwhile`."""
    fake = SimpleNamespace(now=0, monotonic=lambda: fake.now, meanwhile=lambda: None)
    fake.monotonic_ns = lambda: fake.now + 1

    def sleep(_):
        fake.now += 1
        fake.meanwhile()

    fake.sleep = sleep
    monkeypatch.setattr(waiting, "time", fake)
    monkeypatch.setattr(locks, "time", fake)
    return fake


def test_a_late_reader_does_not_overtake_a_waiting_writer(clock):
    def arrive():
        clock.meanwhile = lambda: None
        with pytest.raises(SetupError):
            late.wait("x", shared=True, timeout=0)
        reader.release()

    with Lock("x") as reader, Lock("x") as writer, Lock("x") as late:
        reader.wait("x", shared=True)
        clock.meanwhile = arrive
        writer.wait("x", timeout=5)


def test_the_deadline_counts_from_the_last_turn_and_no_test_is_charged(clock):
    def take_turns():
        assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
        if clock.now <= 24:
            holder.wait("x")

    before, timer = QUEUED.seconds, signal.getitimer(signal.ITIMER_REAL)[0]
    with Lock("x") as holder, Lock("x") as last:
        holder.wait("x")
        clock.meanwhile = take_turns
        with pytest.raises(SetupError, match="gave up after 5 s"):
            last.wait("x", timeout=5)
    assert clock.now == 29 == pytest.approx(QUEUED.seconds - before)
    assert timer and signal.getitimer(signal.ITIMER_REAL)[0]


@pytest.mark.parametrize("by_its_own_means", [False, True])
def test_a_bound_drive_lets_others_bind_unless_its_test_may_move_it(by_its_own_means):
    host = SharedHost()
    with ExitStack() as stack, Lock("binding") as other:
        stack.callback(host.leave)
        host.keep_binding_lock(past_bind=by_its_own_means)
        host.keep_binding_lock(past_bind=False)
        assert other.held_by_others()
        host.end_bind()
        assert other.held_by_others() == by_its_own_means


@pytest.mark.parametrize(("with_nodes", "placed"), [([], range(8)), ([5, 20], [*range(7), 20])])
def test_a_foreign_modules_nodes_go_to_the_first_targets(monkeypatch, with_nodes, placed):
    targets = [Bdf(0xFFFF, bus, 0, 0) for bus in range(24)]
    monkeypatch.setattr(module, "is_ours", lambda: False)
    monkeypatch.setattr(module, "nodes", lambda: dict.fromkeys(with_nodes, 0))
    monkeypatch.setattr(node, "recorded_nodes", lambda: {n: targets[n] for n in with_nodes})
    for index, bdf in enumerate(targets):
        if index in placed:
            node.Rules().require_place(bdf, targets)
        else:
            with pytest.raises(SetupError, match=r"a ninth\. Qualify this drive with --via stock"):
                node.Rules().require_place(bdf, targets)
