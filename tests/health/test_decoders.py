"""Our decoders against nvme-cli's, each reading the same random bytes through the same ioctl."""

import json
import random
import sys
from pathlib import Path

import pytest

from tutti_native.nvme import logs, ocp
from tutti_native.process import run, which

OURS = """
import json, pathlib
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.snapshot import Snapshot, decoded
print(json.dumps(dict(decoded(Snapshot().read(Controller(pathlib.Path("/dev/null"))).files()))))
"""
IDENTITY = {
    "vendor": "vid",
    "serial": "sn",
    "model": "mn",
    "firmware": "fr",
    "attributes": "ctratt",
    "optional_commands": "oacs",
    "firmware_updates": "frmw",
    "last_error_entry": "elpe",
    "warning_kelvin": "wctemp",
    "critical_kelvin": "cctemp",
}
SMART = {
    "critical_warning": "critical_warning",
    "kelvin": "temperature",
    "available_spare": "avail_spare",
    "spare_threshold": "spare_thresh",
    "percentage_used": "percent_used",
    "data_units_read": "data_units_read",
    "data_units_written": "data_units_written",
    "host_reads": "host_read_commands",
    "host_writes": "host_write_commands",
    "busy_minutes": "controller_busy_time",
    "power_cycles": "power_cycles",
    "power_on_hours": "power_on_hours",
    "unsafe_shutdowns": "unsafe_shutdowns",
    "media_errors": "media_errors",
    "error_entries": "num_err_log_entries",
    "warning_minutes": "warning_temp_time",
    "critical_minutes": "critical_comp_time",
    "light_throttles": "thm_temp1_trans_count",
    "heavy_throttles": "thm_temp2_trans_count",
    "light_throttle_seconds": "thm_temp1_total_time",
    "heavy_throttle_seconds": "thm_temp2_total_time",
}
ERROR = {
    "number": "error_count",
    "sqid": "sqid",
    "cid": "cmdid",
    "status": "status_field",
    "lba": "lba",
    "nsid": "nsid",
}
SELF_TEST = {
    "code": "Self test code",
    "result": "Self test result",
    "segment": "Segment number",
    "power_on_hours": "Power on hours",
    "nsid": "Namespace Identifier",
    "lba": "Failing LBA",
}
C0 = {
    "media_bytes_written": "Physical media units written",
    "media_bytes_read": "Physical media units read",
    "retired_user_blocks": "Bad user nand blocks - Raw",
    "spare_user_blocks": "Bad user nand blocks - Normalized",
    "retired_system_blocks": "Bad system nand blocks - Raw",
    "spare_system_blocks": "Bad system nand blocks - Normalized",
    "xor_recoveries": "XOR recovery count",
    "uncorrectable_reads": "Uncorrectable read error count",
    "soft_ecc_errors": "Soft ecc error count",
    "end_to_end_detected": "End to end detected errors",
    "end_to_end_corrected": "End to end corrected errors",
    "system_percentage_used": "System data percent used",
    "refreshes": "Refresh counts",
    "most_erases": "Max User data erase counts",
    "fewest_erases": "Min User data erase counts",
    "throttles": "Number of Thermal throttling events",
    "throttle_level": "Current throttling status",
    "pcie_correctable_errors": "PCIe correctable error count",
    "incomplete_shutdowns": "Incomplete shutdowns",
    "free_blocks": "Percent free blocks",
    "capacitor_health": "Capacitor health",
    "unaligned_writes": "Unaligned I/O",
    "endurance_bytes": "Endurance estimate",
    "link_retrainings": "PCIe Link Retraining Count",
    "version": "Log page version",
}


def random_pages():
    """By the name that canned_pages.c looks for. Only what a reader checks is not random."""
    draw = random.Random(1)
    sizes = {"06-01": 4096, "02-01": 256, "02-02": 512, "02-03": 512, "02-06": 564}
    sizes |= {"02-c0": 512, "02-c3": 512}
    pages = {f"{k}-0": bytearray(draw.choices(range(1, 256), k=n)) for k, n in sizes.items()}
    identity = pages["06-01-0"]
    identity[4:72] = draw.choices(b"ABCDEFGH0123456789", k=68)
    identity[256] |= 0x10  # it has a self-test
    identity[262:264], identity[768:1024] = (3, 0), bytes(256)  # four errors, and no name
    pages["02-03-0"][8:64] = draw.choices(b"ABCDEFGH0123456789", k=56)
    for kind, version in ((ocp.ExtendedHealth, 3), (ocp.LatencyMonitor, 1)):
        pages[f"02-{kind.LOG:02x}-0"][494:] = bytes([version, 0]) + kind.GUID.to_bytes(16, "little")
    pages["02-c0-0"][196:200] = bytes(4)  # nvme-cli shows half of the retraining count
    pages["02-c3-0"][0x60:0xC0] = pages["02-c3-0"][0x130:0x190] = b"\xff" * 96  # no time stamps
    return pages


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    library = tmp_path_factory.mktemp("mock") / "canned_pages.so"
    source = Path(__file__).with_name("canned_pages.c")
    run(["gcc", "-shared", "-fPIC", "-o", library, source], timeout=300)

    def reading(pages):
        folder = tmp_path_factory.mktemp("pages")
        for name, page in pages.items():
            (folder / name).write_bytes(page)
        env = {"LD_PRELOAD": str(library), "PAGES": str(folder)}
        return lambda *argv: json.loads(run(argv, timeout=300, env=env).stdout)

    return reading


@pytest.fixture(scope="module")
def ours(serve):
    return serve(random_pages())(sys.executable, "-c", OURS)


@pytest.fixture(scope="module")
def cli(serve):
    program, read = which("nvme"), serve(random_pages())
    assert program, "nvme-cli is not installed. Run `make setup`."
    return lambda words: read(program, *words.split(), "/dev/null", "-o", "json")


@pytest.fixture(scope="module")
def is_2_3(cli):
    """That release, Debian 12's, misplaces some of OCP's fields. Later ones have corrected them."""
    return "Active Lantency Minimum Window" in cli("ocp latency-monitor-log")


def number(shown):
    """nvme-cli shows 128 bits as text or in halves, and may show 32 bits as signed."""
    if isinstance(shown, dict):
        return shown["hi"] << 64 | shown["lo"]
    if isinstance(shown, str):
        return int(shown) if shown.isdecimal() else shown
    return shown % (1 << 32) if shown and shown < 0 else shown


def renamed(theirs, names):
    return {mine: number(theirs.get(name)) for mine, name in names.items()}


def only(fields, names):
    return {name: fields[name] for name in names}


@pytest.mark.parametrize(
    ("kind", "names"), [(logs.Abilities, IDENTITY), (logs.Smart, SMART), (ocp.ExtendedHealth, C0)]
)
def test_no_field_escapes_the_comparison(kind, names):
    assert {name for name, x in vars(kind).items() if isinstance(x, logs.Number)} <= names.keys()


def test_identify_controller(ours, cli):
    assert only(ours["identify-controller"], IDENTITY) == renamed(cli("id-ctrl"), IDENTITY)


def test_smart(ours, cli):
    mine, theirs = ours["log-02h-smart"], cli("smart-log")
    assert only(mine, SMART) == renamed(theirs, SMART) and all(only(mine, SMART).values())
    assert mine["sensor_kelvins"] == [theirs[f"temperature_sensor_{n}"] for n in range(1, 9)]


def test_the_error_log(ours, cli):
    theirs = [renamed(each, ERROR) for each in cli("error-log")["errors"]]
    assert ours["log-01h-errors"]["entries"] == theirs and len(theirs) == 4


def test_firmware_slots(ours, cli):
    mine, (theirs,) = ours["log-03h-firmware-slots"], cli("fw-log").values()
    assert mine["after_reset"] << 4 | mine["active"] == theirs["Active Firmware Slot (afi)"] & 0x77
    assert mine["revisions"] == [theirs[f"Firmware Rev Slot {n}"][-9:-1] for n in range(1, 8)]


def test_the_self_test_log(ours, cli):
    mine, theirs = ours["log-06h-self-tests"], cli("self-test-log")
    assert mine["running"] == theirs["Current Device Self-Test Operation"] & 0xF
    assert mine["percent_done"] == theirs["Current Device Self-Test Completion"] & 0x7F
    used = [each for each in theirs["List of Valid Reports"] if each["Self test result"] != 0xF]
    assert [only(x, SELF_TEST) for x in mine["results"]] == [renamed(x, SELF_TEST) for x in used]
    both = (x for x in used if {"Status Code Type", "Status Code"} <= x.keys())
    statuses = [(x["Status Code Type"] & 7) << 8 | x["Status Code"] for x in both]
    assert statuses and statuses == [x["status"] for x in mine["results"] if x["status"]]


def test_ocp_extended_health(ours, cli, is_2_3):
    mine, theirs = ours["log-c0h-ocp-health"], renamed(cli("ocp smart-add-log"), C0)
    if is_2_3:
        pair = "end_to_end_detected", "end_to_end_corrected"
        theirs |= dict(zip(pair, [theirs[name] for name in reversed(pair)], strict=True))
    assert mine == theirs and all(mine.values())


def test_ocp_latency_monitor(ours, cli, is_2_3):
    mine, theirs = ours["log-c3h-ocp-latency"], cli("ocp latency-monitor-log")
    assert mine["feature_status"] == theirs["Feature Status"]
    assert mine["minutes"] == theirs["Active Bucket Timer"]
    assert mine["thresholds_ms"] == [theirs[f"Active Threshold {x}"] for x in "ABCD"]
    # 2.3 starts each bucket a word early, and so never shows its last.
    kinds = ("Write", "Trim") if is_2_3 else ("Trim", "Write", "Read")
    for age in ("Active", "Static"):
        buckets = (theirs[f"{age} Bucket Counter: Bucket {n}"] for n in range(4))
        counts = [each[: len(kinds)] for each in mine[f"{age.lower()}_counts"]]
        assert counts == [[number(bucket[kind]) for kind in kinds] for bucket in buckets]
        worst = max(max(theirs[f"{age} Measured Latency: Bucket {n}"].values()) for n in range(4))
        assert mine[f"{age.lower()}_worst_ms"] == worst


def test_ocps_page_is_picked_by_its_uuid_and_another_vendors_is_absent(serve):
    pages = random_pages()
    pages["06-01-0"][97] |= 2  # it has a UUID list
    pages["06-17-0"] = (bytes(48) + b"\x07" * 16 + bytes(16) + ocp.UUID).ljust(4096, b"\0")
    pages["02-c0-2"], pages["02-c3-2"] = pages.pop("02-c0-0"), pages["02-02-0"]
    read = serve(pages)(sys.executable, "-c", OURS)
    assert "log-c0h-ocp-health" in read and "log-c3h-ocp-latency" not in read
