"""The safe test of a drive's logs, on drives that QEMU cannot play."""

from dataclasses import replace

import pytest

from tutti_qual.drive.condition import UnhealthyError
from tutti_qual.inventory.loader import load_inventory
from tutti_qual.inventory.model import Host, Limit, Target
from tutti_qual.recorder import Recorder
from tutti_qual.reports.model import split_parts
from tutti_qual.runner.measurement_names import can_be_measured
from tutti_qual.site import Site
from tutti_qual.suites.safe import test_health as suite

from .model import BDF, C0, C3, ERRORS, IDENTITY, SELF_TESTS, SLOTS, SMART

USED = Site(Host("h"), Target(BDF))
NEW = Site(Host("h", new_drives=True), Target(BDF))


def examine(model, site=USED):
    record = Recorder()
    suite.test_the_drives_logs_are_within_limits(model.snapshot(), BDF, site, record)
    return record


def test_a_sound_used_drive_passes_with_every_log_read(model):
    model.log_error(0x002, sqid=0)
    model.log_self_test(2)
    record = examine(model)
    assert not record.notes and all(can_be_measured(x["name"]) for x in record.measurements)
    assert record.environment[f"{BDF} firmware slots"] == "1: FW1 (active), 2: FW2"
    assert {(x["name"], x["value"]) for x in record.measurements} >= {
        ("smart.power_on_hours", 21000),
        ("ocp.capacitor_health", 95),
    }


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (lambda x: x.set(SMART, percentage_used=100), "percentage_used is 100 %, over"),
        (lambda x: x.set(SMART, available_spare=0), "available_spare is 0 %, under"),
        (lambda x: x.set(SMART, available_spare=40, spare_threshold=50), "minimum of 50"),
        (lambda x: x.set(SMART, kelvin=343), "70 °C, over the maximum of 69"),
        (lambda x: (x.set(SMART, kelvin=350), x.set(IDENTITY, warning_kelvin=0)), "maximum of 74"),
        (lambda x: x.set(C0, spare_user_blocks=0), "ocp.spare_blocks is 0"),
        (lambda x: x.set(C0, capacitor_health=0), "capacitor_health is 0"),
        (lambda x: x.put(SLOTS, 0, b"\x21"), "next reset starts FW2 from slot 2"),
        (lambda x: x.log_self_test(7), "failed in segment 3"),
        (lambda x: (x.log_self_test(6), x.log_self_test(1)), "self-test at 0 h failed"),
        (lambda x: (x.log_self_test(6, code=2), x.log_self_test(0)), "self-test at 0 h failed"),
        (lambda x: x.pages.update({SMART: 0x002}), "smart cannot be read"),
        (lambda x: x.pages.update({ERRORS: 0x006}), "errors cannot be read.*internal error"),
        (lambda x: x.pages.pop(SELF_TESTS), "self-tests cannot be read"),
    ],
)
def test_an_unsound_drive_fails(model, harm, says):
    harm(model)
    with pytest.raises(UnhealthyError, match=says):
        examine(model)


def test_old_trouble_that_has_passed_is_a_note(model):
    model.set(SMART, media_errors=2)
    model.log_error(0x281)
    model.log_self_test(7)
    model.log_self_test(0)
    (note,) = examine(model).notes
    assert "2 media errors" in note and "unrecovered read" in note and "self-test" in note


def test_a_used_drive_sold_as_new_fails_once_for_each_sign(model):
    with pytest.raises(UnhealthyError, match=r"21000 h, .* sold as new") as caught:
        examine(model, NEW)
    assert len(split_parts(str(caught.value))) == 3
    examine(model, replace(NEW, target=Target(BDF, new=False)))
    model.set(SMART, power_on_hours=5, percentage_used=0, available_spare=100)
    examine(model, NEW)


def test_the_inventory_says_which_drives_are_new(tmp_path):
    text = "hosts: {h: {new_drives: yes, targets: [01:00.0, {bdf: 02:00.0, new: no}]}}"
    (tmp_path / "lab.yaml").write_text(text)
    host = load_inventory(tmp_path / "lab.yaml").hosts["h"]
    assert (host.new_drives, [each.new for each in host.targets]) == (True, [None, False])


def test_a_bound_in_the_inventory_replaces_only_that_bound(model):
    model.set(SMART, percentage_used=120)
    examine(model, Site(Host("h"), Target(BDF, limits={"smart.percentage_used": Limit(max=150)})))
    with pytest.raises(UnhealthyError):
        examine(model, Site(Host("h", limits={"smart.percentage_used": Limit(min=0)}), Target(BDF)))


def test_a_log_that_is_lacking_or_not_ocps_is_named_and_gives_no_figure(model):
    del model.pages[C3], model.pages[ERRORS]
    model.set(C0, guid=1)
    model.set(IDENTITY, optional_commands=0)
    record = examine(model)
    assert not [x for x in record.measurements if "ocp" in x["name"] or "logged" in x["name"]]
    (note,) = record.notes
    assert all(word in note for word in ("not checked", "01h", "06h", "c0h", "c3h"))


def test_it_only_reads(model):
    examine(model)
    assert {opcode for opcode, _ in model.sent} == {0x02, 0x06}
