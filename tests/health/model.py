"""A sound, used datacenter drive whose pages a test can change. QEMU's never change."""

from tutti_native.nvme import logs, ocp
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.snapshot import Snapshot
from tutti_native.nvme.status import NvmeError
from tutti_native.pci import Bdf

BDF = Bdf.parse("08:00.0")
ERRORS, SMART, SLOTS, SELF_TESTS, C0, C3 = 0x01, 0x02, 0x03, 0x06, 0xC0, 0xC3
IDENTITY = "identity"
_KINDS = {
    IDENTITY: logs.Abilities,
    SMART: logs.Smart,
    C0: ocp.ExtendedHealth,
    C3: ocp.LatencyMonitor,
}
_OLDER_FIELDS = {
    "critical_warning": logs.Number(0, 1),
    "kelvin": logs.Number(1, 2),
    "available_spare": logs.Number(3, 1),
    "percentage_used": logs.Number(5, 1),
    "unsafe_shutdowns": logs.Number(144, 16),
    "media_errors": logs.Number(160, 16),
    "error_entries": logs.Number(176, 16),
}


class Model(Controller):
    def __init__(self):
        super().__init__("/dev/nvme9")
        self.pages = {name: bytearray(4096) for name in (*_KINDS, ERRORS, SLOTS, SELF_TESTS)}
        self.sent, self.errors_logged = [], 0
        self.self_test_ends = lambda: self.log_self_test(0)
        self.put(IDENTITY, 4, b"S1".ljust(20) + b"ACME".ljust(40) + b"FW1".ljust(8))
        self.set(IDENTITY, optional_commands=0x10, last_error_entry=63, warning_kelvin=343)
        self.set(SMART, kelvin=313, available_spare=97, spare_threshold=10, percentage_used=35)
        self.set(SMART, power_on_hours=21000, unsafe_shutdowns=40, error_entries=900)
        self.set(C0, guid=ocp.ExtendedHealth.GUID, retired_user_blocks=12, spare_user_blocks=98)
        self.set(C0, capacitor_health=95)
        self.set(C3, guid=ocp.LatencyMonitor.GUID, feature_status=1)
        self.put(SLOTS, 0, b"\x01" + bytes(7) + b"FW1     FW2     ")
        self.put(SELF_TESTS, 4, (b"\x0f" + bytes(27)) * 20)

    def put(self, page, offset, data):
        self.pages[page][offset : offset + len(data)] = data

    def set(self, page, **values):
        fields = {**_OLDER_FIELDS, **vars(ocp.OcpPage), **vars(_KINDS[page])}
        for name, value in values.items():
            self.put(page, fields[name].offset, value.to_bytes(fields[name].size, "little"))

    def log_error(self, status, sqid=1):
        self.errors_logged += 1
        entry = bytearray(64)
        entry[0], entry[8], entry[16], entry[24] = self.errors_logged, sqid, 77, 1
        entry[12:14] = (status << 1).to_bytes(2, "little")
        self.pages[ERRORS][:] = (entry + self.pages[ERRORS])[:4096]

    def log_self_test(self, result, code=1):
        log = self.pages[SELF_TESTS]
        log[:564] = bytes([0, 0, 0, 0, code << 4 | result, 3]) + bytes(26) + log[4:536]

    def snapshot(self, absent=()):
        self._abilities = None
        return Snapshot().read(self, absent)

    def _ask(self, opcode, cdw10, size=0, nsid=0, cdw14=0):
        self.sent.append((opcode, cdw10 & 0xFF))
        if opcode == 0x14:
            self.put(SELF_TESTS, 0, b"\x01")
            self.self_test_ends()
            return 0, b""
        page = self.pages.get(cdw10 & 0xFF, 0x109)
        if opcode == 0x06:
            page = self.pages[IDENTITY] if cdw10 == 1 else b"\x01".ljust(size, b"\0")
        if callable(page):
            page = page()
        if isinstance(page, int):
            raise NvmeError("a command", page)
        return 0, bytes(page[:size])
