"""The drive's identity and its own account of its health."""

import allure
import pytest

from tutti_native.errors import HOST_SETUP

pytestmark = [
    pytest.mark.safe,
    pytest.mark.stock,
    pytest.mark.claim("drive-healthy"),
    pytest.mark.category(HOST_SETUP),
]

ZERO_CELSIUS = 273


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
    record.measure("smart.temperature", log.kelvin - ZERO_CELSIUS, "°C")
    record.measure("smart.available_spare", log.available_spare, "%")
    record.measure("smart.percentage_used", log.percentage_used, "%")
    record.measure("smart.media_errors", log.media_errors, "errors")
    warnings = controller.warnings(log)
    assert not warnings, f"{bdf} reports that {', and '.join(warnings)}. Cool or replace it."
