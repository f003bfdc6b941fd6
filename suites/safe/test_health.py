"""The drive's identity and its own account of its health."""

import json

import allure
import pytest

from tutti_native.errors import HOST_SETUP
from tutti_native.nvme.logs import FirmwareSlots
from tutti_native.nvme.snapshot import decoded, name_of
from tutti_qual.drive.condition import (
    Condition,
    UnhealthyError,
    is_sold_as_new,
    limits_at,
    vital_signs,
)

pytestmark = [
    pytest.mark.safe,
    pytest.mark.stock,
    pytest.mark.claim("drive-healthy"),
    pytest.mark.category(HOST_SETUP),
]


def test_the_drive_identifies_itself_as_the_one_named(controller, bdf, site):
    identity = controller.identity()
    allure.attach(repr(identity), "Identify Controller", allure.attachment_type.TEXT)
    for field in ("serial", "model", "firmware"):
        text = getattr(identity, field)
        assert text and text.isascii() and text.isprintable(), (
            f"{bdf} gives the {field} {text!r}, where printable ASCII is required. "
            "Update its firmware."
        )
    named = (site.target.serial or identity.serial).strip()
    assert identity.serial == named, (
        f"{bdf} answers with the serial {identity.serial}, but the inventory says {named}."
    )


@pytest.mark.measures("smart.(temperature|available_spare|percentage_used|media_errors)")
def test_smart_raises_no_critical_warning(controller, bdf, record):
    log = controller.smart()
    for figure in vital_signs(log):
        record.measure(*figure)
    warnings = controller.warnings(log)
    assert not warnings, f"{bdf} reports that {', and '.join(warnings)}. Cool or replace it."


@pytest.mark.measures(
    "smart.(power_on_hours|power_cycles|unsafe_shutdowns|written|overheated|logged_media_failures)",
    "ocp.(media_written|retired_blocks|spare_blocks|uncorrectable_reads|capacitor_health)",
    "ocp.(incomplete_shutdowns|slow_commands|worst_latency)",
)
def test_the_drives_logs_are_within_limits(health, bdf, site, record):
    pages = json.dumps(dict(decoded(health.files())))
    allure.attach(pages, "identity and logs", allure.attachment_type.JSON)
    condition = Condition(health)
    for figure in condition.figures:
        record.measure(*figure)
    record.describe(f"{bdf} logs read", ", ".join(map(name_of, health.pages)) or "none")
    if slots := health.get(FirmwareSlots):
        record.describe(f"{bdf} firmware slots", slots)
    if gaps := ", ".join(condition.gaps):
        record.describe(f"{bdf} does not report", gaps)
        record.note(f"absent from a drive, and so not checked: {gaps}")
    if condition.remarks:
        record.note(f"{bdf}: {'; '.join(condition.remarks)}")
    if problems := condition.problems(limits_at(site), is_sold_as_new(site)):
        raise UnhealthyError(bdf, problems)
