"""`tutti-qual compare`."""

import json

import pytest

from tests.reports.runs import DRIVE, bandwidth, host, name_of, result
from tutti_qual.cli import main
from tutti_qual.reports.run import Run


@pytest.fixture
def make(tmp_path):
    def make(folder, *outcomes, speed=6000, kernel="6.1", name="a", emulated=False, **fields):
        run = Run.open(tmp_path / folder)
        begun = host(run, name, *outcomes, emulated=emulated)
        begun.describe({"kernel": kernel})
        bandwidth(begun, speed, **fields)
        run.finish(html=False)
        return str(run.folder)

    return make


def test_each_kind_of_change_is_shown(make, capsys):
    old = make("1", "passed", "failed", "passed", "failed")
    new = make("2", "failed", "passed", "skipped", "failed", speed=3000, kernel="6.12\x1b[2J")
    assert main(["compare", old, new]) == 0
    assert capsys.readouterr().out.split("\n\n") == [
        "Verdict: fail -> fail",
        f"New failures\n  a {DRIVE} {name_of(0)}: passed -> failed (a reason)",
        f"No longer run\n  a {DRIVE} {name_of(2)}: passed -> skipped (a reason)",
        f"Now passing\n  a {DRIVE} {name_of(1)}: failed -> passed",
        f"Measurements\n  a {DRIVE} read.peak_bandwidth: 6,000 MB/s -> 3,000 MB/s (-50.0%)",
        "Environment\n  a kernel: 6.1 -> 6.12\\x1b[2J\n",
    ]


@pytest.mark.parametrize(
    ("later", "options", "shown"),
    [
        ({"speed": 5900}, [], False),
        ({"speed": 5900}, ["--threshold", "1"], True),
        ({"speed": 5900, "limit_min": 5950}, [], True),
        ({"speed": 5000, "spread": 0.2}, [], False),
        ({"emulated": True}, [], True),
    ],
)
def test_noise_is_not_a_change(make, capsys, later, options, shown):
    main(["compare", make("1", "passed"), make("2", "passed", **later), "--json", *options])
    kinds = [change["kind"] for change in json.loads(capsys.readouterr().out)]
    assert ("Measurements" in kinds) == shown


@pytest.mark.parametrize(
    ("outcome", "name", "status"),
    [("passed", "a", 0), ("failed", "a", 1), (None, "a", 1), ("passed", "other", 1)],
)
def test_check_fails_when_something_was_lost(make, outcome, name, status):
    assert (
        main(["compare", "--check", make("1", "passed"), make("2", outcome, name=name)]) == status
    )


@pytest.mark.parametrize("command", ["compare", "report"])
@pytest.mark.parametrize(
    "text", [None, "", "[]", '{"version": 2}', '{"version": 1, "hosts": {"a": {"tests": [{}]}}}']
)
def test_what_is_not_a_run_is_one_clear_error(tmp_path, capsys, command, text):
    if text is not None:
        (tmp_path / "verdict.json").write_text(text)
    assert main([command, *[str(tmp_path)] * (1 + (command == "compare"))]) == 2
    assert "Name the folder of a run" in capsys.readouterr().err


def placed(folder, drives):
    """`drives` has a serial and a speed for each host and address. Each host's first drive
    also carries a test of them all."""
    run, begun = Run.open(folder), {}
    for (name, address), (serial, speed) in drives.items():
        if name not in begun:
            begun[name] = host(run, name)
            begun[name].add(result(1, "passed", target=address))
        begun[name].describe({f"{address} serial": serial})
        begun[name].add(result(0, "passed" if speed > 2000 else "failed", target=address))
        bandwidth(begun[name], speed, model=serial[0], target=address)
    run.finish(html=False)
    return str(run.folder)


@pytest.mark.parametrize("far", [("a", "0000:09:00.0"), ("b", DRIVE)])
def test_a_drive_is_followed_by_its_serial(tmp_path, capsys, far):
    near = ("a", DRIVE)
    old = placed(tmp_path / "1", {near: ("X1", 6000), far: ("Y1", 1000)})
    new = placed(tmp_path / "2", {near: ("Y1", 1000), far: ("X1", 3000)})
    assert main(["compare", "--check", "--json", old, new]) == 0
    changes = [x for x in json.loads(capsys.readouterr().out) if x["kind"] != "Hosts"]
    assert [(x["subject"], x["before"], x["after"]) for x in changes] == [
        ("drive X1", " ".join(near), " ".join(far)),
        ("drive Y1", " ".join(far), " ".join(near)),
        ("read.peak_bandwidth", "6,000 MB/s", "3,000 MB/s"),
    ]


def test_a_serial_that_shows_twice_is_not_followed(tmp_path, capsys):
    old = placed(tmp_path / "1", {("a", DRIVE): ("X1", 6000)})
    new = placed(tmp_path / "2", {("b", DRIVE): ("X1", 6000), ("a", DRIVE): ("X1", 6000)})
    main(["compare", old, new])
    assert "Moved" not in capsys.readouterr().out
